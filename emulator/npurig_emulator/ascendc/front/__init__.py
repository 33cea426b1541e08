"""The C++ front end: source text to the typed form. It knows no Ascend C call by name."""
