"""The pass plugin: its C++ core, how it is built, and the Python end of its compile server."""
