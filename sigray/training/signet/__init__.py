"""The stacking system of Das, Ladia, Kumar and Mishra, built on the networks of Hafemann et al."""
