"""The HTTP front: parses, calls one service, renders."""
