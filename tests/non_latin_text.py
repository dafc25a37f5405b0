"""Printed pages in scripts other than Latin."""

import textwrap
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

NON_LATIN_TEXTS = {
    "Cyrillic": "Настоящим подтверждаем, что договор рассмотрен и одобрен. Срок оплаты истёк. ",
    "Greek": "Σας ενημερώνουμε ότι η σύμβαση εγκρίθηκε, και θα σταλεί στο γραφείο σας σύντομα. ",
    "Hebrew": "אנו מאשרים כי ההסכם נבדק ואושר, והתשלום יועבר בתוך שלושים יום. ",
    "Arabic": "نؤكد أن العقد قد تمت مراجعته والموافقة عليه، وسيتم الدفع خلال ثلاثين يوما. ",
}


def render_text_page(text):
    """Return a [1200, 1400] grayscale page with `text` wrapped at 70 characters."""
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 28)
    page = Image.new("L", (1400, 1200), 255)
    ImageDraw.Draw(page).text((90, 90), textwrap.fill(text, 70), 0, font, spacing=16)
    return np.array(page)
