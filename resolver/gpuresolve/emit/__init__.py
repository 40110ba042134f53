"""Write a plan as text, in any format of `formats.FORMATS`. Equal input gives equal bytes."""
