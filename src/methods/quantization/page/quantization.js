METHOD_SECTIONS.push(["quantization", ["What survives rounding?"]]);
