"""The one seam to CmdStan: finding it, compiling programs, sampling and checking the draws."""
