"""SigMF: its metadata, pairs, archives and collections, and what viewers need of it."""
