METHOD_SECTIONS.push(["transport", ["How far do the hidden states move?"]]);
