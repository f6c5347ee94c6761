"""CmdStan: finding or installing it, compiling programs and running chains."""
