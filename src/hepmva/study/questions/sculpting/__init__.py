"""Does the score sculpt the mass?"""
