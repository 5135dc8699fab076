"""What a caller can do, and who may do it. Shared by every front."""
