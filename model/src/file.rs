//! A model of several streams, and its JSON file.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::Stream;

const FORMAT: &str = "forerun-model";
const VERSION: u64 = 1;

/// The largest model file: about 200 million addresses without a pattern.
const MAX_BYTES: u64 = 4 << 30;

/// Named streams, such as one for each instruction of a trace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Model {
    streams: std::collections::BTreeMap<String, Stream>,
}

/// Why a model could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ModelError {
    /// The file could not be read.
    #[error("{0}")]
    Io(io::Error),
    /// It is not a model, or not one within the limits.
    #[error("not a usable model: {0}; `forerun model TRACE -o MODEL` writes one")]
    Invalid(String),
    /// One of the above, in a named file.
    #[error("{}: {cause}", path.display())]
    InFile {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: Box<ModelError>,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a JSON object with a format, a version and streams")]
struct Document<S> {
    #[serde(deserialize_with = "known_format")]
    format: String,
    #[serde(deserialize_with = "known_version")]
    version: u64,
    streams: S,
}

fn known_format<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let format = String::deserialize(deserializer)?;
    if format == FORMAT {
        Ok(format)
    } else {
        Err(de::Error::custom(format!("its format is not \"{FORMAT}\"")))
    }
}

fn known_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    match u64::deserialize(deserializer)? {
        VERSION => Ok(VERSION),
        other => Err(de::Error::custom(format!(
            "it has version {other}, and this forerun reads version {VERSION}"
        ))),
    }
}

impl Model {
    /// A model without streams.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a stream, or replaces the one with that name.
    pub fn insert(&mut self, id: impl Into<String>, stream: Stream) {
        self.streams.insert(id.into(), stream);
    }

    /// The stream with that name.
    pub fn get(&self, id: &str) -> Option<&Stream> {
        self.streams.get(id)
    }

    /// All streams, in the order of their names.
    pub fn streams(&self) -> impl ExactSizeIterator<Item = (&str, &Stream)> {
        self.streams.iter().map(|(id, stream)| (id.as_str(), stream))
    }

    /// Reads and checks a model file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ModelError> {
        let read = |file: File| match file.metadata() {
            Ok(metadata) if metadata.len() > MAX_BYTES => Err(too_large()),
            _ => Self::read(file),
        };
        let result = File::open(&path).map_err(ModelError::Io).and_then(read);
        result.map_err(|cause| ModelError::InFile { path: path.as_ref().into(), cause: Box::new(cause) })
    }

    /// Reads and checks a model.
    pub fn read(input: impl Read) -> Result<Self, ModelError> {
        const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
        let mut input = input.take(MAX_BYTES + 1);
        let mut head = Vec::new();
        input.by_ref().take(BYTE_ORDER_MARK.len() as u64).read_to_end(&mut head).map_err(ModelError::Io)?;
        let head = head.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&head);
        match serde_json::from_reader(BufReader::new(head.chain(&mut input))) {
            _ if input.limit() == 0 => Err(too_large()),
            Ok(Document { streams, .. }) => Ok(Self { streams }),
            Err(error) if error.is_io() => Err(ModelError::Io(error.into())),
            Err(error) => Err(ModelError::Invalid(error.to_string())),
        }
    }

    /// Writes the model as JSON.
    pub fn write(&self, out: impl Write) -> io::Result<()> {
        let mut out = BufWriter::with_capacity(1 << 16, out);
        let document = Document { format: FORMAT.into(), version: VERSION, streams: &self.streams };
        serde_json::to_writer(&mut out, &document)?;
        out.write_all(b"\n")?;
        out.flush()
    }
}

fn too_large() -> ModelError {
    ModelError::Invalid(format!("it is larger than {} GiB", MAX_BYTES >> 30))
}
