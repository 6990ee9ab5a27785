"""Record a program's run through CUPTI, and rank findings by what they cost in it."""
