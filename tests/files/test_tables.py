"""CSV files and spreadsheets, as people save them."""

import zipfile
from datetime import date, datetime

import openpyxl
import pyarrow as pa
import pyogrio
import pytest
import xlwt

from tests.support.client import rows_of, serve

HEADER = ["name", "postcode", "visitors", "rating", "opened", "latitude", "longitude"]
RECORDS = [
    ["Töölö", "00250", "12500", "4.5", "2019-03-14", "60.18341", "24.91752"],
    ["Café Señor", "20100", "830", "3.75", "2021-11-02", "-33.03694", "-71.62722"],
    ["Åbo", "02340", "1200", "2.5", "2010-01-30", "60.43528", "22.22861"],
]
CLEAN = [
    ["Töölö", "00250", 12500, 4.5, "2019-03-14", 24.91752, 60.18341],
    ["Café Señor", "20100", 830, 3.75, "2021-11-02", -71.62722, -33.03694],
    ["Åbo", "02340", 1200, 2.5, "2010-01-30", 22.22861, 60.43528],
]


def text(delimiter=",", header=HEADER, records=RECORDS):
    return "".join(delimiter.join(row) + "\n" for row in (header, *records))


def essentials(reply):
    return [[row[name] for name in (*HEADER[:5], "lon", "lat")] for row in rows_of(reply)]


def with_coordinates(names, write):
    return text(";", [*HEADER[:5], *names], [[*row[:5], *write(*row[5:])] for row in RECORDS]).encode()


def hemispheres(lat, lon):
    return [f"{abs(float(lat))}° {'SN'[float(lat) > 0]}", f"{abs(float(lon))}° {'WE'[float(lon) > 0]}"]


FORMS = {
    "clean": text().encode(),
    "semicolons_and_decimal_commas": text(";").replace(".", ",").encode(),
    "thousands": text(";").replace(".", ",").replace("12500", "12.500").replace("1200", "1.200").encode(),
    "tabs_in_utf16": text("\t").encode("utf-16"),
    "byte_order_mark": text().replace("\n", "\r\n").encode("utf-8-sig"),
    "legacy_encoding": text().encode("cp1252"),
    "excel_separator_line": f"sep=|\n{text('|')}".encode(),
    "title": f"Sites, as of May\n\n{text()}".encode(),
    "close_title": f"Sites\n{text(', ')}".encode(),
    "padded_title": f"Sites;;;;;;\n;;;;;;\n{text(';')};;;;;;\n".encode(),
    "empty_rows": text().replace("\n", "\n\n,,,,,,\n").encode(),
    "spaces": text(", ").encode(),
    "units_total_and_remark": text(
        records=[["", "", "people", "stars", "", "deg", "deg"], *RECORDS, ["Total", "", "14530"], ["Source: us"]]
    ).encode(),
    "day_first": text(records=[[*r[:4], ".".join(r[4].split("-")[::-1]), *r[5:]] for r in RECORDS]).encode(),
    "month_names": text()
    .replace("2019-03-14", "14 Mar 2019")
    .replace("2021-11-02", "2 November 2021")
    .replace("2010-01-30", "30-JAN-2010")
    .encode(),
    "dashes_for_units": text(records=[["", "", "-", "-", "", "-", "-"], *RECORDS]).encode(),
    "comment": (text() + "# checked, twice\n").encode(),
    "with_datum": with_coordinates(["lat84", "lon84"], lambda lat, lon: [lat, lon]),
    "german": with_coordinates(["Breitengrad", "Längengrad"], lambda lat, lon: [lat, lon]),
    "finnish": with_coordinates(["PITUUSASTE", "LEVEYSASTE"], lambda lat, lon: [lon, lat]),
    "polish": with_coordinates(["Szerokość geograficzna", "Długość geograficzna"], lambda lat, lon: [lat, lon]),
    "darwin_core": with_coordinates(["decimalLatitude", "decimalLongitude"], lambda lat, lon: [lat, lon]),
    "hemispheres": with_coordinates(["Lat (°N)", "Lng (°E)"], hemispheres),
    "combined": with_coordinates(["Coordonnées"], lambda lat, lon: [f"{lat}, {lon}"]),
    "combined_lon_first": with_coordinates(["lon_lat"], lambda lat, lon: [f"{lon} {lat}"]),
    "ewkt": with_coordinates(["shape"], lambda lat, lon: [f'"SRID=4326;POINT ({lon} {lat})"']),
}
NOTES = {"legacy_encoding": "cp1252", "combined": "latitude, then longitude", "units_total_and_remark": "a total"}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_files_result(files, folder, form):
    (folder / f"{form}.csv").write_bytes(FORMS[form])
    reply = files.call("find_features", layer=form)
    assert essentials(reply) == CLEAN
    assert form not in NOTES or NOTES[form] in " ".join(reply["notes"])


def test_a_sheet_with_a_title_and_a_zipped_csv(files, folder):
    rows = [["Sites"] + [None] * 6, [None] * 7, HEADER, *RECORDS]
    sheet = pa.table(dict(zip(["Report", *"bcdefg"], zip(*rows, strict=True), strict=True)))
    pyogrio.write_arrow(sheet.rename_columns(["Report", *(" " * n for n in range(1, 7))]), folder / "sheet.xlsx")
    with zipfile.ZipFile(folder / "packed.zip", "w") as archive:
        archive.writestr("inner/zipped_sites.csv", text())
    assert essentials(files.call("find_features", layer="sheet")) == CLEAN
    assert essentials(files.call("find_features", layer="zipped_sites")) == CLEAN


def test_an_ambiguous_number_names_the_setting_that_settles_it(files, folder):
    for name in ("unsettled", "settled"):
        (folder / f"{name}.csv").write_text("name;amount\na;1,234\nb;5,678\n")
    message = files.error("find_features", layer="unsettled")["message"]
    assert all(part in message for part in ("1,234", "amount", "decimal_mark"))
    assert [row["amount"] for row in files.rows("find_features", layer="settled")] == [1.234, 5.678]


def test_ambiguous_dates_and_long_identifiers_stay_text(files, folder):
    (folder / "vague.csv").write_text(f"day,zip,serial\n01/02/2024,10115,{'9' * 25}\n03/04/2024,80331,1\n")
    reply = files.call("find_features", layer="vague")
    assert reply["rows"][0] == ["01/02/2024", "10115", "9" * 25]
    assert "day or the month first" in reply["notes"][0]


def test_a_row_with_too_many_cells_is_named(files, folder):
    (folder / "shifted.csv").write_text(text() + "Smith, John,00100,1,1.5,2020-01-01,60.1,24.9\n")
    assert "line 5 has 8 cells" in files.error("find_features", layer="shifted")["message"]


def test_x_and_y_are_never_taken_for_degrees(files, folder):
    for name in ("undeclared", "declared"):
        (folder / f"{name}.csv").write_text("name,X,Y\na,500000,6651411.19\n")
    assert files.error("nearest", layer="undeclared", lon=27, lat=60)["error"] == "needs_clarification"
    assert files.rows("nearest", layer="declared", lon=27, lat=60)[0]["distance_m"] < 0.1


def test_settings_name_the_encoding_and_the_columns(files, folder):
    (folder / "cyrillic.csv").write_bytes("город;широта;долгота\nМосква;55,75;37,62\n".encode("cp1251"))
    (folder / "oddly_named.csv").write_text("a,b\n37.62,55.75\n")
    (city,), (point,) = (files.rows("find_features", layer=name) for name in ("cyrillic", "oddly_named"))
    assert (city["город"], city["lon"], city["lat"]) == ("Москва", point["lon"], point["lat"])


def test_bad_coordinates_are_noted_and_the_rows_kept(files, folder):
    (folder / "faulty.csv").write_text("n,lat,lon\n1,60.1,24.9\n2,60.2,24.8\n3,160.2,24.8\n4,unknown,1\n5,,\n")
    reply = files.call("find_features", layer="faulty")
    assert [row[-1] for row in reply["rows"]] == [60.1, 60.2, None, None, None]
    assert "2 of the rows" in " ".join(reply["notes"])


def test_two_pairs_of_coordinates_are_two_geometries(files, folder):
    (folder / "trips.csv").write_text("pickup_lat,pickup_lon,dropoff_lat,dropoff_lon\n1.5,2.5,3.5,4.5\n")
    assert files.call("bbox_of", layer="trips")["center"] == [2.5, 1.5]
    assert files.call("bbox_of", layer="trips.geom_dropoff")["center"] == [4.5, 3.5]


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("footnotes", ["(1)", "(2)"], None),
        ("accounts", ["(1,200.50)", "3.75-", "(4)", "8"], [-1200.5, -3.75, -4, 8]),
        ("grades", ["5-", "4"], None),
        ("powers", ["10²", "3"], None),
        ("lots", ["12E345", "13E4"], None),
        ("no_months", ["3 Marketing 2020", "4 Decoy 2020"], None),
        (
            "clock",
            ["01/31/2024 02:30:00 PM", "2/13/2024 12:05 AM", "2/14/2024 12:05 pm"],
            ["2024-01-31T14:30:00", "2024-02-13T00:05:00", "2024-02-14T12:05:00"],
        ),
    ],
)
def test_a_cell_is_typed_only_where_that_is_sure(files, folder, name, cells, expected):
    (folder / f"{name}.csv").write_text(text(";", ["n", "value"], [["a", cell] for cell in cells]), "utf-8")
    assert [row["value"] for row in files.rows("find_features", layer=name)] == (expected or cells)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("brand", "name,kind,n\na,shop,1\nb,shop,2\nTotal,fuel station,3\n"),
        ("no_id_yet", "id,name,depth\n,New well,unknown\n1,b,4\n2,c,5\n"),
        ("numbered", "tag,n,m\n#1,4,5\n#2,5\n#3,4,5\n"),
        ("unnamed_labels", ",name,kind\nx,a,b\ny,c,d\nz,e,f\n"),
        ("two_lines", 'name,note\na,"x\ny"\nb,"say ""z"""\nc,5" pipe\n'),
    ],
)
def test_no_record_is_taken_for_clutter(files, folder, name, content):
    (folder / f"{name}.csv").write_text(content)
    assert files.call("find_features", layer=name)["total_count"] == 3


@pytest.mark.parametrize("last", ["z", '"5 inch'])
def test_a_stray_quote_swallows_no_rows(files, folder, last):
    (folder / f"stray_{len(last)}.csv").write_text(f'name,note\na,"12 inch\nb,y\nc,{last}\n')
    assert "line 2 has a stray quote" in files.error("find_features", layer=f"stray_{len(last)}")["message"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("sides_in_header", "Lat °S;Longitude (W)\n33.5;70.25"),
        ("sides_and_signs", "Lat (S);Longitude (W)\n-33.5;-70.25"),
        ("either_side", "Lat (N/S);Lon (E/W)\n33.5 S;70.25 W"),
        ("spaced_minutes", "lat;lon\n33 30 00 S;-70:15:00"),
        ("copied_from_a_map", "n;coordinates\n1;33°30'00.0\"S 70°15'00.0\"W"),
        ("abbreviated", "Geogr. Breite;Geogr. Länge\n-33,5;-70,25"),
    ],
)
def test_angles_keep_their_hemisphere(files, folder, name, content):
    (folder / f"{name}.csv").write_text(content, "utf-8")
    assert files.call("bbox_of", layer=name)["center"] == [-70.25, -33.5]


def test_swapped_coordinates_are_pointed_out(files, folder):
    (folder / "swapped.csv").write_text("lat,lon\n-122.4,37.7\n-73.9,40.7\n")
    assert "may be swapped" in " ".join(files.call("find_features", layer="swapped")["notes"])


@pytest.mark.parametrize("epoch", [datetime(1899, 12, 30), datetime(1904, 1, 1)], ids=["1900", "1904"])
def test_a_workbooks_cells_keep_their_values(files, folder, epoch):
    book = openpyxl.Workbook()
    book.epoch = epoch
    book.create_sheet("empty")
    book.active.append(["day", "moment", "open", "number", "typed", "zip"])
    book.active.append([date(2024, 1, 2), datetime(2024, 1, 2, 3, 4, 5), True, 1.234, "4,5", 250])
    book.active.append(["2024/01/03", datetime(2024, 1, 3), False, 2.345, "1,25", 20100])
    book.active["A2"].number_format = "d.m.yyyy"
    book.save(folder / f"from_{epoch.year}.xlsx")
    reply = files.call("find_features", layer=f"from_{epoch.year}")
    assert reply["rows"] == [
        ["2024-01-02", "2024-01-02T03:04:05", True, 1.234, 4.5, "250"],
        ["2024-01-03", "2024-01-03T00:00:00", False, 2.345, 1.25, "20100"],
    ]
    assert "leading zeros" in reply["notes"][0]


def test_postal_codes_keep_the_zeros_that_their_format_shows(files, folder):
    book = openpyxl.Workbook()
    for row in ([], [None, "code", "floors"], [None, 100, 3], [None, 10115, 12]):
        book.active.append(row)
    for cell in book.active["B"]:
        cell.number_format = "00000"
    book.save(folder / "formatted.xlsx")
    assert files.call("find_features", layer="formatted")["rows"] == [["00100", 3], ["10115", 12]]


def formatted_xls(path):
    book = xlwt.Workbook()
    book.add_sheet(f"{path.stem}_other").write(0, 2, 7, xlwt.easyxf(num_format_str="000"))
    sheet, zeros = book.add_sheet(f"{path.stem}_codes"), xlwt.easyxf(num_format_str="00000")
    for row, (floors, code) in enumerate([("floors", "code"), (12, 10115), (3, 100)], 1):
        sheet.write(row, 2, floors)
        sheet.write(row, 3, code, zeros)
    book.save(path)


def themed_xls(path):
    """Excel puts its theme in an .xls file as a zip."""
    formatted_xls(path)
    with zipfile.ZipFile(path, "a") as theme:
        theme.writestr("theme/theme/theme1.xml", "<theme/>")


def formatted_ods(path, codes=((), ("floors", "code"), ("12", "10115"), ("3", "00100"))):
    def row(*cells):
        typed = (
            f'<table:table-cell office:value-type="float" office:value="{int(cell)}"><text:p>{cell}</text:p>'
            if cell.isdigit()
            else f'<table:table-cell office:value-type="string"><text:p>{cell}</text:p>'
            for cell in cells
        )
        start = '<table:table-row><table:table-cell table:number-columns-repeated="2"/>'
        return start + "".join(f"{cell}</table:table-cell>" for cell in typed) + "</table:table-row>"

    sheets = {"other": row("007"), "codes": "".join(row(*cells) for cells in codes)}
    tables = "".join(f'<table:table table:name="{path.stem}_{n}">{rows}</table:table>' for n, rows in sheets.items())
    spaces = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text"))
    body = f"<office:body><office:spreadsheet>{tables}</office:spreadsheet></office:body>"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f"<office:document-content {spaces}>{body}</office:document-content>")


@pytest.mark.parametrize(
    ("stem", "suffix", "write"),
    [
        ("binary", "xls", formatted_xls),
        ("themed", "xls", themed_xls),
        ("open", "ods", formatted_ods),
        ("misnamed", "xls", formatted_ods),
    ],
)
def test_postal_codes_keep_their_zeros_in_other_workbooks(files, folder, stem, suffix, write):
    write(folder / f"{stem}.{suffix}")
    reply = files.call("find_features", layer=f"{stem}_codes")
    assert (reply["rows"], reply["notes"]) == ([[12, "10115"], [3, "00100"]], [])


def test_a_padded_number_in_a_title_turns_no_column_into_text(files, folder):
    rows = [("Report", "0042"), (), ("name", "floors", "height"), ("a", "3", "9"), ("b", "12", "40")]
    formatted_ods(folder / "report.ods", rows)
    book = xlwt.Workbook()
    sheet = book.add_sheet("report")
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            style = xlwt.easyxf(num_format_str="0000" if cell == "0042" else "General")
            sheet.write(row, column, int(cell) if cell.isdigit() else cell, style)
    book.save(folder / "old_report.xls")
    for layer in ("report_codes", "old_report"):
        assert files.call("find_features", layer=layer)["rows"] == [["a", 3, 9], ["b", 12, 40]]


def test_measurements_with_a_padded_format_stay_numbers(files, folder):
    book = xlwt.Workbook()
    sheet = book.add_sheet("bearings")
    for row, bearing in enumerate(["bearing", 45.5, 90, 7.25]):
        sheet.write(row, 0, bearing, xlwt.easyxf(num_format_str="000"))
    book.save(folder / "bearings.xls")
    assert files.call("find_features", layer="bearings")["rows"] == [[45.5], [90], [7.25]]


def test_a_workbook_whose_formats_are_unreadable_is_served_with_a_note(files, folder):
    formatted_ods(folder / "sound.tmp")
    with zipfile.ZipFile(folder / "sound.tmp") as sound, zipfile.ZipFile(folder / "sloppy.ods", "w") as sloppy:
        for name in sound.namelist():
            sloppy.writestr(name, sound.read(name).replace(b"xmlns:text", b"xmlns:t").replace(b"sound_", b"sloppy_"))
    assert "leading zeros" in files.call("find_features", layer="sloppy_codes")["notes"][0]


@pytest.mark.parametrize(
    ("name", "header", "cells", "located", "note"),
    [
        ("planks", "Breite;Länge", "0,145;2,405", False, "x_column"),
        ("plots", "Breite (m);Länge (m)", "12,14531;22,40577", False, None),
        ("towns", "Breite;Länge", "52,52001;13,40495", True, "not as sizes"),
        ("rough_towns", "Breite (°);Länge (°)", "52,5;13,4", True, None),
    ],
)
def test_widths_and_lengths_are_no_coordinates(files, folder, name, header, cells, located, note):
    (folder / f"{name}.csv").write_text(f"Name;{header}\na;{cells}\n", "utf-8")
    reply = files.call("find_features", layer=name)
    assert ("lon" in reply["columns"]) == located
    assert [note in text for text in reply["notes"]] == ([True] if note else [])


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("address", ["Main Street 1, Oslo", "Quay 2, Bergen", "Moss", "Hill 3, flat 4, Moss"], None),
        ("person", ["Smith, John", "Doe, Jane"], None),
        ("depth", ["1,5", "2,25", "3"], [1.5, 2.25, 3]),
        ("coordinates", ["60.1,24.9", "60.2,24.8"], None),
    ],
)
def test_one_column_keeps_its_unquoted_commas(files, folder, name, cells, expected):
    (folder / f"only_{name}.csv").write_text("\n".join([name, *cells]))
    assert [row[name] for row in files.rows("find_features", layer=f"only_{name}")] == (expected or cells)


def test_a_title_that_could_be_a_header_is_pointed_out(files, folder):
    (folder / "titled_words.csv").write_text("Staff\nlast,first\nDoe,Jane\n")
    reply = files.call("find_features", layer="titled_words")
    assert reply["rows"] == [["Doe", "Jane"]]
    assert "'Staff' was taken for a title" in reply["notes"][0]


def test_marks_of_missing_values_stay_in_text_and_are_noted_elsewhere(files, folder):
    (folder / "marked.csv").write_text("code,people,name\nNA,n/a,None\nFI,5, Suomi \nSE,-,Sverige\n")
    reply = files.call("find_features", layer="marked")
    assert reply["rows"] == [["NA", None, "None"], ["FI", 5, "Suomi"], ["SE", None, "Sverige"]]
    assert all(part in " ".join(reply["notes"]) for part in ("2 in people (such as n/a)", "removed in name"))


def test_a_workbook_keeps_an_identifier_of_16_digits(files, folder):
    book = openpyxl.Workbook()
    for row in (["name", "serial"], ["a", 1234567890123457]):
        book.active.append(row)
    book.save(folder / "serials.xlsx")
    assert files.call("find_features", layer="serials")["rows"] == [["a", 1234567890123457]]


def test_notes_and_errors_show_nothing_that_policy_hides(tmp_path):
    (tmp_path / "staff.csv").write_text(
        "name,born,pay,age\na,01/02/1970,5001,n/a\nb,03/04/1980,6002,3\nTotal,,11003,\n"
    )
    (tmp_path / "private.csv").write_text("")
    with serve(data=[tmp_path], layers=["staff"], deny_columns=["born"], redact_columns=["pay"]) as client:
        assert client.error("find_features", layer="private")["error"] == "not_found"
        assert "empty" not in client.error("run_sql", query="SELECT * FROM private")["message"]
        notes = " ".join(client.call("find_features", layer="staff")["notes"])
    assert all(part in notes for part in ("a total", "1 in age"))
    assert not any(part in notes for part in ("born", "1970", "11003"))


def test_formulas_that_were_never_computed_are_told_of(files, folder):
    book = openpyxl.Workbook()
    for row in (["name", "n", "twice"], ["a", 2, "=B2*2"]):
        book.active.append(row)
    book.save(folder / "scripted.xlsx")
    assert "formulas have no saved results" in files.call("find_features", layer="scripted")["notes"][0]
