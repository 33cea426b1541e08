"""The calls of SIMT threads, in their C spelling and in the namespace `AscendC::Simt`."""
