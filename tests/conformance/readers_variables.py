"""The names that the manual's snippets take the reader to have. test_manual_examples.py puts them before a page's."""

import abrupt
import pandas
import torch

torch.manual_seed(0)
run = abrupt.Run("runs/quick")

# A module with its data and its training loop.
tokens = targets = torch.randint(8, (64, 6))
module = torch.nn.Sequential()
module.embed, module.mlp = torch.nn.Embedding(8, 8), torch.nn.Linear(8, 8)
Mixer = torch.nn.Sequential
matrices, steps, loss = [module.mlp.weight], 3, 1.0
batches, criterion = [(rows, torch.randn(32, 6, 8)) for rows in tokens.split(32)], torch.nn.MSELoss()

# For the guest methods.
x = inputs = torch.randn(64, 8)
y = torch.randn(64, 8)
linear = module.mlp
frame = pandas.read_csv("farm.csv")
