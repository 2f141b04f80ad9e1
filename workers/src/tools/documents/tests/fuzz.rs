//! The readers themselves, without the net that catches their panics.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::pdf::{document, saved};
use crate::tools::documents::{passages, pdf};
use crate::tools::html::read_page;

const OPERATION: &str = r"((-?[0-9]{1,3}|0|-?9{18}|9{30}\.5|\([a \-]{0,4}\)|<[0-9a-f]{0,5}>|/(F|Standard|Unmapped|Form|Scan)|\[\(a\) -?[0-9]{1,9} <00>\]) ){0,6}(BT|ET|Tf|Td|TD|Tm|T\*|TL|Tc|Tw|Tz|Tj|TJ|'|cm|q|Q|Do) ";
const MARKUP: &str = r#"</?(p|a|h1|ul|ol|li|pre|code|table|tr|td|th|blockquote|img|br|title|base|script|svg)( (href|src|start|colspan)="(-?9{0,20}|//é|:|#)")?>|[a é`|\n]{1,4}|&#x?[0-9d]{1,8};|<!--"#;

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_operators_crash_the_pdf_reader(page in prop::collection::vec(OPERATION, 0..30), form in prop::collection::vec(OPERATION, 0..9)) {
        let reading = pdf::read(&saved(document(&[&format!("BT /F 9 Tf {}", page.concat())], &form.concat())));
        prop_assert!(reading.iter().flat_map(|reading| &reading.passages).all(|passage| passage.text.len() <= passages::MAX_BYTES));
    }

    #[test]
    fn no_markup_hides_the_text_before_it(soup in prop::collection::vec(MARKUP, 0..40)) {
        let page = read_page(&format!("<p>Opening</p>{}", soup.concat()), "https://example.com/a/".parse().ok().as_ref());
        prop_assert!(page.unwrap().markdown.contains("Opening"));
    }
}
