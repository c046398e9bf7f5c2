METHOD_SECTIONS.last.push(["transport", ["How far do the hidden states move?"]]);
