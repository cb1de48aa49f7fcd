//! Perspective maps of the plane.

use std::ops::Mul;

/// A 3×3 matrix that acts on `(x, y, 1)`. In a product, the right factor acts first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Homography(pub [[f32; 3]; 3]);

impl Homography {
    /// Scales each axis, then shifts it.
    pub fn scale_and_shift([across, down]: [f32; 2], [right, lower]: [f32; 2]) -> Self {
        Self([[across, 0.0, right], [0.0, down, lower], [0.0, 0.0, 1.0]])
    }

    /// A rotation of a frame `aspect` times as wide as high, whose coordinates run from −1 to 1 both ways.
    pub fn rotation(degrees: f32, aspect: f32) -> Self {
        let (sin, cos) = degrees.to_radians().sin_cos();
        Self([[cos, sin / aspect, 0.0], [-sin * aspect, cos, 0.0], [0.0, 0.0, 1.0]])
    }

    /// fastai's symmetric warp: takes (−1−b, −1−a), (1+b, −1+a), (1−b, 1−a) and (−1+b, 1+a) to the corners
    /// of the square from −1 to 1.
    pub fn tilt(a: f32, b: f32) -> Self {
        let corners = [[-1.0 - b, -1.0 - a], [1.0 + b, -1.0 + a], [1.0 - b, 1.0 - a], [-1.0 + b, 1.0 + a]];
        Self::scale_and_shift([2.0; 2], [-1.0; 2]) * Self::from_unit_square(corners).inverse()
    }

    /// Takes (0, 0), (1, 0), (1, 1) and (0, 1) to four points.
    fn from_unit_square([[x0, y0], [x1, y1], [x2, y2], [x3, y3]]: [[f32; 2]; 4]) -> Self {
        let (skew_x, skew_y) = (x0 - x1 + x2 - x3, y0 - y1 + y2 - y3);
        let determinant = (x1 - x2) * (y3 - y2) - (x3 - x2) * (y1 - y2);
        let g = (skew_x * (y3 - y2) - (x3 - x2) * skew_y) / determinant;
        let h = ((x1 - x2) * skew_y - skew_x * (y1 - y2)) / determinant;
        Self([
            [x1 - x0 + g * x1, x3 - x0 + h * x3, x0],
            [y1 - y0 + g * y1, y3 - y0 + h * y3, y0],
            [g, h, 1.0],
        ])
    }

    /// The adjugate, which is the inverse up to a factor that has no effect.
    fn inverse(self) -> Self {
        let at = |row: usize, column: usize| self.0[row % 3][column % 3];
        Self::from_fn(|row, column| {
            at(column + 1, row + 1) * at(column + 2, row + 2)
                - at(column + 1, row + 2) * at(column + 2, row + 1)
        })
    }

    fn from_fn(entry: impl Fn(usize, usize) -> f32) -> Self {
        Self(std::array::from_fn(|row| std::array::from_fn(|column| entry(row, column))))
    }
}

impl Mul for Homography {
    type Output = Self;

    fn mul(self, first: Self) -> Self {
        Self::from_fn(|row, column| (0..3).map(|inner| self.0[row][inner] * first.0[inner][column]).sum())
    }
}
