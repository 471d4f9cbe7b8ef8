"""From the lowered module to an executable, or to an object that C code can call."""

MANIFEST_SECTION = ".snitch.manifest"
