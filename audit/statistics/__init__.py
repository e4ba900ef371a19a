"""The statistics, as pure functions. The same input gives the same bytes on every machine.

Method 1 is `signflip`, `intervals` and `decision`, and its numbers never change. Method 2 is
`inference`, which tests a claim about a `sample` by sign flips, by the bound in `gaffke` or by the
t test in `student`. `corpus` turns a metric of all the trials together into such a sample.
"""
