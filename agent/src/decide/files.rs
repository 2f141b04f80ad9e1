//! A file never changes under its name, so that an approval covers its content too.

use std::collections::HashMap;

use muster_proto::File;

use super::Stepper;

const LONGEST_NAME_BYTES: usize = 255;
const LONGEST_EXTENSION_BYTES: usize = 32;
/// Past this number, a name's search for a free one skips ahead.
const NUMBERS_TRIED_IN_ORDER: usize = 10;

fn numbered(name: &str, number: usize) -> String {
    let dot = name.rfind('.').filter(|&dot| dot > 0 && name.len() - dot <= LONGEST_EXTENSION_BYTES);
    let (stem, extension) = name.split_at(dot.unwrap_or(name.len()));
    let ending = format!("-{number}{extension}");
    format!("{}{ending}", &stem[..stem.floor_char_boundary(LONGEST_NAME_BYTES - ending.len())])
}

impl Stepper<'_> {
    /// Numbers each file whose name other content already has.
    pub(super) fn name_files(&self, mut files: Vec<File>) -> Vec<File> {
        let mut hashes: HashMap<String, String> = HashMap::new();
        for file in &mut files {
            let is_free = |name: &String| {
                self.goal.file(name).map(|taken| &taken.hash).or(hashes.get(name)).is_none_or(|hash| *hash == file.hash)
            };
            let numbers = (2..=NUMBERS_TRIED_IN_ORDER).chain(self.goal.files.len() + hashes.len() + 1..);
            let mut names = std::iter::once(file.name.clone()).chain(numbers.map(|n| numbered(&file.name, n)));
            file.name = names.find(is_free).unwrap_or_default();
            hashes.insert(file.name.clone(), file.hash.clone());
        }
        files
    }
}
