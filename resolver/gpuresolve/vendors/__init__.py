"""What is particular to each GPU vendor, behind one interface."""
