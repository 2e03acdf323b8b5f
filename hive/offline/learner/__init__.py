"""The steps that every judge and routine takes: split, calibrate, certify, write the card, and verify.

`heads` and `routines` hold only what differs: what each reads, the model that is fitted, and its figures.
"""
