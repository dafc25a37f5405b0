"""The control points of each handwritten character.

A point is two hexadecimal digits, x then y. Descenders reach y=0, the baseline is y=5, lowercase
letters reach y=9 and capitals y=f. A repeated point is a corner, and `|` starts a new stroke. The
first stroke connects to adjacent letters. A character that is listed several times has several
variants, the simplest first.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

type Stroke = NDArray[np.float64]
"""Points of shape [point_count, 2]. x increases to the right and y upward from the baseline."""

_GLYPH_TABLE = """
a 48 29 07 15 37 49 46 55; b 19 3d 2f 1d 16 25 47 39 58; c 38 29 07 15 35; e 06 27 38 29 07 15 35;
d 48 29 07 15 37 4b 4f 4f 47 55; f 19 3d 2f 1d 14 10 31 24 15 36; i 19 19 16 25|1c 2c;
g 48 29 07 15 37 49 49 43 20 11 34 55; h 19 3d 2f 1d 15 15 28 39 47 55; l 08 2c 2f 0d 07 25;
j 29 29 23 10 01 24 35|2c 3c; k 19 3d 2f 1d 15 15 28 49 47 27 27 45 55; n 08 19 15 15 28 39 46 55;
m 08 19 15 15 28 39 35 35 48 59 66 75; o 29 08 06 25 37 29 28 48; p 19 19 10 10 17 39 47 35 15 55;
q 48 29 07 15 37 49 49 40 51 55; r 07 1a 19 39 39 36 45; s 07 29 29 37 25 05 05 35;
t 1e 1e 17 25 35|0a 4b; u 09 09 06 15 37 49 49 46 55; v 08 19 25 25 49 58; x 09 18 36 45|49 05;
w 09 09 06 15 27 38 38 36 45 57 59 68; y 09 09 06 15 37 49 49 43 20 11 34 55; z 09 39 39 05 05 45;
A 05 4f 4f 75|19 7a; A 8d 6f 2d 08 25 6a 8e 8e 77 95; A 06 15 4a 7f 7f 75 75 39 29 98;
B 15 1f 1f 5e 5c 2a 2a 69 66 15; B 3e 25 25 3c 6f 8d 5a 4a 88 75 45 46 96;
C 6d 4f 1d 08 25 66; C 0b 4b 7d 6f 3d 17 35 77; D 15 1f 1f 5e 7a 56 05;
D 5e 48 25 05 16 55 88 9d 6f 2e 1b; E 1f 15 15 65|1f 6f|1a 5a; E 6d 5f 2e 2b 4a 4a 18 15 45 77;
F 15 1f 1f 7f|1a 5a; F 6e 58 35 06|0c 2f 6e bf|3a 8a; G 6d 4f 1d 08 25 56 69 69 39;
G 04 4a 5e 3f 3b 6b 8d 8d 77 45 17; H 6f 65|1f 15|0a 7a; H 0d 2f 3d 25 25 4a 8d 8f 6d 67 85;
I 2f 25|0f 4f|05 45; I 66 3a 3e 5f 6b 46 15 07; J 5f 58 35 16 08; J 55 2a 3e 5f 6b 53 20 01 35 77;
K 6f 1a 1a 65|1f 15; K 9f 6c 3a 3a 59 65 85|0d 2f 3d 25; L 1f 15 15 65;
L 1b 5c 7e 6f 4d 37 15 06 27 54 85; M 05 1f 1f 48 48 7f 7f 85; N 05 0f 0f 65 65 6f;
M 0d 2f 3c 25 25 4c 6e 66 66 8b 9c 97 b5; N 05 16 3f 3f 59 65 65 8c af; O 4f 1d 08 35 67 7c 4f 2e;
O 5f 2d 08 25 67 8c 6f 4d 5b 9b; P 15 1f 1f 5e 6c 4a 19; P 4d 38 23 23 3b 6f 9e 8b 49 1a;
Q 4f 1d 08 35 67 7c 4f 2e|48 74; R 15 1f 1f 5e 5b 1a 1a 65; R 3d 25 25 2c 5f 8e 7b 3a 3a 66 95;
S 6e 3f 1d 2b 58 56 25 06; S 04 49 7d 6f 4d 69 66 35 17 47 87; T 4f 45|0f 8f;
T 6e 58 45 25|0c 2f 6e cf; U 0f 08 25 56 6f 6f 66 75; V 0f 35 35 7f; V 0d 2f 3c 35 35 6c 9f;
W 0f 25 25 4c 4c 65 65 9f; W 0d 2f 2b 25 25 5c 5c 65 99 9f; X 0f 65|6f 05; Y 7f 25|0f 4a;
Y 0e 2f 2b 49 7f 7f 64 40 21 55 87; Z 0f 6f 6f 05 05 75; Z 1d 4f 6d 39 15 15 44 85|1a 6a;
0 3e 1c 08 25 47 5c 3e; 1 0c 2e 2e 25; 2 0c 2e 4c 28 05 05 55; 3 0d 3e 4c 2a 2a 58 35 06;
4 2e 08 08 58|4c 45; 5 5e 1e 1e 0a 0a 3a 57 35 06; 6 4e 1b 07 25 47 39 07; 7 0e 5e 5e 25;
8 4d 2e 0c 48 46 25 06 19 4d; 9 4d 2e 0b 2a 4d 4d 45; . 05 16; , 16 03; - 09 49; / 4f 04;
' 1f 0c; = 08 48|0b 4b; & 65 1c 2e 3c 07 25 69
"""


@cache
def get_glyph_variants(character: str) -> list[list[Stroke]]:
    """Return the strokes of each variant of `character`, or [] if it is not in the alphabet."""
    entries = (entry.strip() for entry in _GLYPH_TABLE.split(";"))
    return [
        [
            np.array([(int(x, 16), int(y, 16) - 5) for x, y in map(tuple, stroke.split())], float)
            for stroke in entry[1:].split("|")
        ]
        for entry in entries
        if entry[0] == character
    ]
