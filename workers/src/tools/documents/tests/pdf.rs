use lopdf::{Document, EncryptionState, EncryptionVersion, Object, Permissions, Stream, dictionary};

use super::super::formats::Format;
use super::*;

const WORDS: &str = "BT /F 10 Tf 50 700 Td [(W) 80 (arr) -20 (anty) -300 (lasts)] TJ 0 -12 Td (two de-) Tj \
    0 -12 Td (ca) Tj 10 0 Td (des) Tj 20 0 Td (here) Tj ET";

/// A page for each list of operators. `/Form` draws `form`, and `/Scan` an image.
pub(super) fn document(pages: &[&str], form: &str) -> Document {
    let mut document = Document::with_version("1.5");
    let tree = document.new_object_id();
    let form = document.add_object(Stream::new(dictionary! {"Subtype" => "Form"}, form.into()));
    let scan = document.add_object(Stream::new(dictionary! {"Subtype" => "Image"}, vec![0]));
    let font = dictionary! {"Type" => "Font", "Subtype" => "Type1", "FirstChar" => 0, "Widths" => vec![Object::from(500); 128]};
    let unmapped = dictionary! {"Type" => "Font", "Subtype" => "Type0", "Encoding" => "Identity-H",
    "DescendantFonts" => vec![Object::from(dictionary! {})]};
    let standard = dictionary! {"Type" => "Font", "Subtype" => "Type1", "BaseFont" => "Helvetica"};
    let resources = dictionary! {"Font" => dictionary! {"F" => font, "Unmapped" => unmapped, "Standard" => standard},
    "XObject" => dictionary! {"Form" => form, "Scan" => scan}};
    let page = |operators: &&str| {
        let contents = document.add_object(Stream::new(dictionary! {}, operators.as_bytes().to_vec()));
        document.add_object(dictionary! {"Type" => "Page", "Parent" => tree, "Contents" => contents}).into()
    };
    let kids: Vec<Object> = pages.iter().map(page).collect();
    let all = dictionary! {"Type" => "Pages", "Count" => kids.len() as i64, "Kids" => kids, "Resources" => resources};
    document.objects.insert(tree, all.into());
    let catalog = document.add_object(dictionary! {"Type" => "Catalog", "Pages" => tree});
    document.trailer.set("Root", catalog);
    document.trailer.set("ID", vec![Object::string_literal("id"); 2]);
    document
}

pub(super) fn saved(mut document: Document) -> Vec<u8> {
    let mut bytes = Vec::new();
    document.save_to(&mut bytes).unwrap();
    bytes
}

fn encrypted(user_password: &str) -> Vec<u8> {
    let mut document = document(&["BT /F 9 Tf (sealed) Tj ET"], "");
    let (owner_password, permissions) = ("owner", Permissions::all());
    let version =
        EncryptionVersion::V2 { document: &document, owner_password, user_password, key_length: 128, permissions };
    let state = EncryptionState::try_from(version).unwrap();
    document.encrypt(&state).unwrap();
    saved(document)
}

#[tokio::test]
async fn a_pdf_is_cited_by_page_with_its_words_whole() {
    let pdf = saved(document(&["", WORDS, "0 1 -1 0 0 0 cm /Form Do"], &WORDS.replace("here", "turned")));
    let shelf = Shelf::new(&[("terms.pdf", &pdf)]);
    let text = "Warranty lasts\ntwo decades here";
    let passage = json!({"citation": "terms.pdf, page 2", "path": "terms.pdf", "page": 2, "text": text});
    assert_eq!(shelf.search("here").await, json!([passage]));
    assert_eq!(shelf.search("turned").await[0]["text"], text.replace("here", "turned"));
    shelf.assert_problems(&[]).await;
}

#[test]
fn fonts_without_widths_or_names_for_ligatures_give_words() {
    let page = r"BT /Standard 10 Tf (illicit) Tj 23 0 Td (e\016cient) Tj 45 0 Td (W) Tj 9.4 0 Td (e) Tj ET";
    assert_eq!(Format::Pdf.read(&saved(document(&[page], ""))).passages[0].text, "illicit efficient We");
}

#[tokio::test]
async fn a_pdf_that_cannot_be_read_is_reported() {
    let shelf = Shelf::new(&[
        ("cut.pdf", &saved(document(&[WORDS], ""))[..100]),
        ("endless.pdf", &saved(document(&["/Form Do"], "/Form Do /Form Do"))),
        ("locked.pdf", &encrypted("user")),
        ("open.pdf", &encrypted("")),
        ("partly.pdf", &saved(document(&["/Scan Do", WORDS, "BT /Unmapped 9 Tf <00410042> Tj ET"], ""))),
        ("scan.pdf", &saved(document(&["/Scan Do", "/Scan Do"], ""))),
    ]);
    let problems = [
        ("cut.pdf", "damaged"),
        ("endless.pdf", "within itself"),
        ("locked.pdf", "encrypted"),
        ("partly.pdf", "on page 1, and text that cannot be decoded on page 3"),
        ("scan.pdf", "as in a scan, on pages 1, 2"),
    ];
    shelf.assert_problems(&problems).await;
    assert_eq!(shelf.cited("sealed warranty").await, ["open.pdf, page 1", "partly.pdf, page 2"]);
}

#[test]
fn a_pdf_that_is_cut_or_garbled_anywhere_gives_text_or_a_problem() {
    let whole = saved(document(&[WORDS, "/Form Do"], WORDS));
    for at in (0..whole.len()).step_by(13) {
        let garbled = [&whole[..at], b"9", &whole[at + 1..]].concat();
        for reading in [Format::Pdf.read(&whole[..at]), Format::Pdf.read(&garbled)] {
            assert!(reading.problem.is_some() || !reading.passages.is_empty(), "at {at}");
        }
    }
}
