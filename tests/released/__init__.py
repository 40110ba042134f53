"""What release 0.1.0 (commit 243e35e) offered and wrote."""
