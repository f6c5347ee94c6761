"""Speed and memory, compared with other programs. docs/speed.md has the results and the method."""
