"""Paywarden: explained, durable payment assessments."""
