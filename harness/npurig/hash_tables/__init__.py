"""What an Ascend hash table is: its bytes, its probing, its optimizer, and when two copies of it agree.

The emulator's operators, lockstep and `npurig.embedding` all take that knowledge from here.
"""
