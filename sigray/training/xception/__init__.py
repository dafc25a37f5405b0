"""The Xception triplet system of Phạm and Nguyễn (FPT University thesis, 2021)."""
