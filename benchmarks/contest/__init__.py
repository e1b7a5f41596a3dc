"""Warmline against models of its peers, in simulation: how many GPU-hours does it take to hold the SLO?"""
