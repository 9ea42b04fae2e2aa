"""The base classes that the generated code rests on."""
