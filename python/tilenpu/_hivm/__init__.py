"""What finished HIVM is, for all that make, run or translate it: its ABI and what a chip takes."""
