"""From what a user asks for, in options and parsed files, to a solve's Request and indexes."""
