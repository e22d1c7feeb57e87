"""The compiled primitive: from events and random effects to each observation's mean and SD."""
