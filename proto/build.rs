//! Compiles the `.proto` files, and gives the types a JSON form with readable enum values.

use std::error::Error;

const FILES: [&str; 4] =
    ["muster/v1/model.proto", "muster/v1/events.proto", "muster/v1/tasks.proto", "muster/v1/store.proto"];
const FILES_WITH_JSON: [&str; 2] = [FILES[0], FILES[1]];
const SERDE: &str = "#[derive(serde::Serialize, serde::Deserialize)]";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=muster");
    let descriptors = protox::compile(FILES, ["."])?;
    let mut config = prost_build::Config::new();
    config.bytes(["."]).btree_map(["."]);
    for file in descriptors.file.iter().filter(|file| FILES_WITH_JSON.contains(&file.name())) {
        for enumeration in &file.enum_type {
            let attributes = format!("{SERDE} #[derive(utoipa::ToSchema)] #[serde(rename_all = \"snake_case\")]");
            config.enum_attribute(format!(".muster.v1.{}", enumeration.name()), attributes);
        }
        for message in file.message_type.iter().filter(|message| message.name() != "Event") {
            let path = format!(".muster.v1.{}", message.name());
            config.message_attribute(&path, format!("{SERDE} #[serde(default)]"));
            for field in &message.field {
                let attribute = match field.r#type().as_str_name() {
                    "TYPE_ENUM" => {
                        let name = field.type_name().trim_start_matches(".muster.v1.");
                        format!(
                            "#[serde(serialize_with = \"crate::json::write_name::<{name}, _>\", \
                             deserialize_with = \"crate::json::read_name::<{name}, _>\")]"
                        )
                    }
                    "TYPE_UINT32" | "TYPE_UINT64" if !field.proto3_optional() => continue,
                    _ => "#[serde(skip_serializing_if = \"crate::json::is_default\")]".to_owned(),
                };
                config.field_attribute(format!("{path}.{}", field.name()), attribute);
            }
        }
    }
    config.message_attribute(".muster.v1.Event", format!("{SERDE} #[serde(transparent)]"));
    config.enum_attribute(
        ".muster.v1.Event.kind",
        format!("{SERDE} #[serde(tag = \"type\", rename_all = \"snake_case\")]"),
    );
    Ok(config.compile_fds(descriptors)?)
}
