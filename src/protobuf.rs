//! As much of the Protocol Buffers encoding as ONNX files and TensorBoard's events need.

const VARINT: u64 = 0;
const EIGHT_BYTES: u64 = 1;
const LENGTH_DELIMITED: u64 = 2;
const FOUR_BYTES: u64 = 5;

/// An encoded message. A repeated field is one that is added several times.
#[derive(Default)]
pub(crate) struct Message(Vec<u8>);

impl Message {
    /// A field of type `int32` or `int64`, or an enum.
    pub fn integer(self, field: u64, value: i64) -> Self {
        self.varint(field << 3 | VARINT).varint(value as u64)
    }

    pub fn integers(self, field: u64, values: &[i64]) -> Self {
        values.iter().fold(self, |message, &value| message.integer(field, value))
    }

    pub fn float(self, field: u64, value: f32) -> Self {
        self.varint(field << 3 | FOUR_BYTES).raw(&value.to_le_bytes())
    }

    pub fn double(self, field: u64, value: f64) -> Self {
        self.varint(field << 3 | EIGHT_BYTES).raw(&value.to_le_bytes())
    }

    /// A field that holds bytes, a string or another message.
    pub fn bytes(self, field: u64, value: impl AsRef<[u8]>) -> Self {
        let value = value.as_ref();
        self.varint(field << 3 | LENGTH_DELIMITED).varint(value.len() as u64).raw(value)
    }

    pub fn each(self, field: u64, values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        values.into_iter().fold(self, |message, value| message.bytes(field, value))
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }

    fn varint(mut self, mut value: u64) -> Self {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.raw(&[value as u8])
    }

    fn raw(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_have_the_bytes_of_the_encoding_guide() {
        let inner = Message::default().integer(1, 150);
        assert_eq!(Message::default().bytes(3, inner).into_bytes(), [0x1a, 0x03, 0x08, 0x96, 0x01]);
        let negative = [0x08, 0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x01];
        assert_eq!(Message::default().integer(1, -2).into_bytes(), negative);
    }
}
