"""Letters, contracts, forms and signature sheets at 200 dpi."""

from collections.abc import Callable

from benchmarks.paperwork.assets import COMPANIES, NAMES, SENTENCES, Assets
from benchmarks.paperwork.canvas import BLACK, BLUE, GREEN, RED, Canvas, Sample
from benchmarks.paperwork.masks import (
    Mask,
    crop_mask,
    distort_mask,
    fit_mask,
    read_capitals,
    read_mask,
    render_text,
)
from sigray import Box

A4, A5, MARGIN = (1654, 2339), (1165, 1654), 130
FIELD_LABELS = "Street", "Town", "Employer", "Occupation", "Medication", "Remarks", "Branch"


def create_page(assets: Assets, title: str, text_bottom: int, size: tuple[int, int] = A4) -> Canvas:
    """A page with `title` and paragraphs down to the y coordinate `text_bottom`."""
    canvas, font = Canvas(*size, assets.rng), assets.choose_font("body")
    canvas.draw_text(title, MARGIN, 150, assets.choose_font("bold"), 46)
    for y in range(320, text_bottom, 44):
        if assets.rng.random() > 0.18:
            text = " ".join(assets.choose_item(SENTENCES) for _ in range(2))
            canvas.draw_text(text, MARGIN, y, font)
    return canvas


def finish_scan(canvas: Canvas) -> Sample:
    canvas.rotate_image(canvas.rng.uniform(0, 2), expand=False)
    return canvas.encode_sample()


def render_date(assets: Assets) -> Mask:
    text = render_text(assets.choose_date(), assets.choose_font("handwriting"), 70)
    return fit_mask(distort_mask(text, assets.rng), 340, 65)


def render_initials(assets: Assets) -> Mask:
    return fit_mask(read_capitals(assets.choose_distractor("handwriting/printed"), 2), 160, 70)


def render_printed_name(assets: Assets) -> Mask:
    return fit_mask(read_capitals(assets.choose_distractor("handwriting/printed"), 20), 440, 50)


def render_script_name(assets: Assets) -> Mask:
    size = assets.choose_integer(55, 95)
    return crop_mask(render_text(assets.choose_item(NAMES), assets.choose_font("script"), size))


def generate_letter(mask: Mask, assets: Assets, degrees: float) -> Sample:
    top, font = assets.choose_integer(800, 1200), assets.choose_font("body")
    canvas = create_page(assets, assets.choose_item(COMPANIES), top - 70, A5)
    mask, x = fit_mask(mask, assets.choose_integer(320, 460), 180), assets.choose_item([130, 580])
    canvas.draw_text("Yours sincerely,", x, top, font)
    canvas.draw_signature(mask, x + assets.choose_integer(-15, 30), top + 45)
    name_y = top + 45 + len(mask) + assets.choose_integer(-20, 20)
    canvas.draw_text(assets.choose_item(NAMES), x, name_y, font)
    canvas.rotate_image(degrees)
    return canvas.encode_sample()


def generate_unsigned_letter(assets: Assets) -> Sample:
    """A letter with a script wordmark, a logo, a stamp and, in half of the samples, a note."""
    canvas = create_page(assets, "", 1500)
    wordmark = render_text(assets.choose_item(COMPANIES), assets.choose_font("script"), 110)
    color = assets.choose_item([BLUE, RED, GREEN, canvas.pen_color])
    canvas.draw_mask(crop_mask(wordmark), MARGIN, 120, color)
    logo, stamp = (read_mask(assets.choose_distractor(kind)) for kind in ("logos", "stamps"))
    canvas.draw_mask(fit_mask(logo, 260, 170), 1250, 90, color)
    canvas.draw_mask(fit_mask(stamp, 420, 280), 950, 1600, assets.choose_item([BLUE, RED]))
    canvas.draw_text(
        "This letter is valid without a signature.", 130, 1600, assets.choose_font("body")
    )
    if assets.rng.random() < 0.5:
        note = fit_mask(assets.choose_handwriting(), 400, 80)
        canvas.draw_mask(note, assets.choose_integer(150, 1100), 2000, canvas.pen_color)
    return finish_scan(canvas)


def generate_contract(
    assets: Assets, render_distractor: Callable[[Assets], Mask], labels: list[str]
) -> Sample:
    """An unsigned contract with one distractor, such as a date, in a field chosen from `labels`."""
    y, font = assets.choose_integer(1200, 1850), assets.choose_font("body")
    canvas = create_page(assets, "Service Agreement", y - 220)
    fields = {"Signature": (130, y), "Date": (950, y), "Name": (130, y + 170)}
    fields["Initials"] = 950, y + 170
    for label, (left, line_y) in fields.items():
        canvas.draw_box(Box(left, line_y, 560, 0))
        canvas.draw_text(label, left, line_y + 8, font, 26)
    distractor, (left, line_y) = render_distractor(assets), fields[assets.choose_item(labels)]
    top = line_y - len(distractor) + assets.choose_integer(-10, 8)
    canvas.draw_mask(distractor, left + assets.choose_integer(10, 90), top, canvas.pen_color)
    return finish_scan(canvas)


def generate_form(assets: Assets) -> Sample:
    """A form with handwritten entries and an empty signature field."""
    canvas, font = create_page(assets, "Registration Form", 500), assets.choose_font("body")
    field_height = assets.choose_item([0, 100])
    labels = [*FIELD_LABELS[: assets.choose_integer(3, 8)], "Signature"]
    for index, label in enumerate(labels):
        y = 720 + 160 * index
        canvas.draw_text(f"{label}:", MARGIN, y - 45, font)
        canvas.draw_box(Box(380, y - field_height, 1050, field_height))
        if label != "Signature":
            entry = fit_mask(assets.choose_handwriting(), 480, assets.choose_integer(55, 85))
            x = assets.choose_integer(400, 520)
            canvas.draw_mask(entry, x, y - len(entry) - 4, canvas.pen_color)
    return finish_scan(canvas)


def generate_attendance_sheet(masks: list[Mask], assets: Assets) -> Sample:
    """A table of 4 columns and up to 15 rows, with one signature in each cell."""
    canvas = create_page(assets, "Attendance List", 0)
    for index, mask in enumerate(masks):
        cell = Box(87 + index % 4 * 370, 280 + index // 4 * 130, 370, 130)
        canvas.draw_box(cell)
        canvas.draw_text(str(index + 1), cell.x + 8, cell.y + 4, assets.choose_font("body"), 20)
        canvas.pen_color = assets.choose_item([BLUE, BLACK])
        fitted = fit_mask(mask, assets.choose_integer(230, 310), assets.choose_integer(90, 116))
        canvas.draw_signature(fitted, cell.x + 45, cell.y + (cell.height - len(fitted)) / 2)
    return finish_scan(canvas)


def generate_specimen_sheet(masks: list[Mask], assets: Assets) -> Sample:
    """Up to 6 signatures of one writer below a handwritten name, branch and date."""
    canvas, font = create_page(assets, "Specimen Signatures", 0), assets.choose_font("body")
    header = {
        "Name:": render_printed_name(assets),
        "Branch:": fit_mask(assets.choose_handwriting(), 420, 75),
        "Date:": render_date(assets),
    }
    for index, (label, entry) in enumerate(header.items()):
        y = 380 + 120 * index
        canvas.draw_text(label, MARGIN, y - 36, font)
        canvas.draw_box(Box(280, y, 800, 0))
        canvas.draw_mask(entry, 320, y - len(entry) - 3, canvas.pen_color)
    has_frames = assets.rng.random() < 0.5
    for index, mask in enumerate(masks):
        cell = Box(MARGIN + index % 2 * 720, 800 + index // 2 * 400, 670, 340)
        if has_frames:
            canvas.draw_box(cell)
        x, y = cell.x + assets.choose_integer(40, 150), cell.y + assets.choose_integer(40, 100)
        canvas.draw_signature(fit_mask(mask, 460, 210), x, y)
    return finish_scan(canvas)
