METHOD_SECTIONS.last.push(["quantization", ["What survives rounding?"]]);
