#pragma once

// The assembler copies files into the library, between the symbols NAME and NAME_end, and adds a zero byte.

#define ABRUPT_FILE(path) ".incbin \"" path "\"\n"
#define ABRUPT_EMBED(name, files)                                                        \
  asm(".pushsection .rodata\n.global " #name ", " #name "_end\n" #name ":\n" files #name \
      "_end:\n.byte "                                                                    \
      "0\n.popsection")
