//! Element-wise maths and the matrix product.

use std::ops::{Add, Div, Mul, Neg, Sub};

use tapetum_graph::{Binary, DataType, Operation, Unary, shape};

use crate::Tensor;

macro_rules! unary_methods {
    ($($(#[$doc:meta])* $method:ident => $function:ident,)*) => {$(
        $(#[$doc])*
        pub fn $method(&self) -> Self {
            self.unary(Unary::$function)
        }
    )*};
}

macro_rules! binary_methods {
    ($($(#[$doc:meta])* $method:ident => $function:ident,)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $method(&self, other: impl Into<Self>) -> Self {
            self.binary(Binary::$function, other)
        }
    )*};
}

impl Tensor {
    pub(crate) fn unary(&self, function: Unary) -> Self {
        Self::apply(Operation::Unary(function), &[self])
    }

    unary_methods! {
        /// The absolute value of each element.
        abs => Abs,
        /// The largest whole number that is not above each element.
        floor => Floor,
        /// The square root of each element.
        sqrt => Sqrt,
        /// `e` to the power of each element.
        exp => Exp,
        /// The natural logarithm of each element.
        log => Log,
        /// The cosine of each element, in radians.
        cos => Cos,
        /// The sine of each element, in radians.
        sin => Sin,
        /// The hyperbolic tangent of each element.
        tanh => Tanh,
        /// `1 / (1 + exp(-x))` of each element.
        sigmoid => Sigmoid,
        /// The error function of each element.
        erf => Erf,
        /// Zero in place of each negative element.
        relu => Relu,
    }

    binary_methods! {
        /// Each element to a power. [`square`](Self::square) is much faster than `pow(2.0)`.
        pow => Power,
        /// The larger of each pair; for bools, "or".
        maximum => Maximum,
        /// The smaller of each pair; for bools, "and".
        minimum => Minimum,
        /// True where this is less than `other`.
        less => Less,
        /// True where this is at most `other`.
        less_equal => LessEqual,
        /// True where this equals `other`.
        equal => Equal,
    }

    /// True where this is greater than `other`.
    #[track_caller]
    pub fn greater(&self, other: impl Into<Self>) -> Self {
        other.into().less(self)
    }

    /// True where this is at least `other`.
    #[track_caller]
    pub fn greater_equal(&self, other: impl Into<Self>) -> Self {
        other.into().less_equal(self)
    }

    /// True where this differs from `other`.
    #[track_caller]
    pub fn not_equal(&self, other: impl Into<Self>) -> Self {
        self.equal(other).equal(0.0)
    }

    /// Each element times itself.
    pub fn square(&self) -> Self {
        self * self
    }

    /// Each element, moved into the range from `low` to `high`. The bounds have no gradient.
    pub fn clamp(&self, low: f32, high: f32) -> Self {
        self.less_equal(low).select(low, self.greater_equal(high).select(high, self))
    }

    /// `yes` where this bool tensor is true and `no` elsewhere, as PyTorch's `where`.
    #[track_caller]
    pub fn select(&self, yes: impl Into<Self>, no: impl Into<Self>) -> Self {
        Self::apply(Operation::Select, &[self, &yes.into(), &no.into()])
    }

    /// The elements as another type. Integers and bytes truncate and saturate.
    pub fn cast(&self, data_type: DataType) -> Self {
        if self.data_type() == data_type {
            self.clone()
        } else {
            Self::apply(Operation::Cast(data_type), &[self])
        }
    }

    /// The same floats, which mixed precision holds in `f32`, as it does their gradient. It is for a sum that
    /// many layers add to, in which rounding would build up.
    pub fn full_precision(&self) -> Self {
        Self::apply(Operation::Cast(DataType::Float), &[self])
    }

    /// The elements as floats.
    pub fn float(&self) -> Self {
        self.cast(DataType::Float)
    }

    /// The matrix product over the last two axes; the axes before them broadcast. A vector counts
    /// as one row on the left and one column on the right.
    #[track_caller]
    pub fn matmul(&self, other: &Self) -> Self {
        let product = |left: &Self, right: &Self| Self::apply(Operation::MatrixProduct, &[left, right]);
        let (left, right) = (self.shape(), other.shape());
        let batches = [left, right].map(|shape| &shape[..shape.len().saturating_sub(2)]);
        let depths = [left.last(), right.get(batches[1].len())];
        let batch = shape::broadcast(batches[0], batches[1])
            .filter(|_| depths[0].is_some() && depths[0] == depths[1]);
        let Some(batch) = batch else {
            let rule = if depths[0].is_some() && depths[0] == depths[1] {
                "the axes before the last two must broadcast"
            } else {
                "the left side's columns must match the right side's rows"
            };
            panic!("matrix product of {left:?} and {right:?}: {rule}")
        };
        let (rows, columns) = match (left, right) {
            (_, [_]) => return self.matmul(&other.unsqueeze(1)).squeeze(-1),
            ([_], _) => return self.unsqueeze(0).matmul(other).squeeze(-2),
            ([_, _] | [_, _, _], [_, _]) => return product(self, other),
            _ => (self.size(-2), other.size(-1)),
        };
        let stacked = |side: &Self| {
            let matrix = &side.shape()[side.rank() - 2..];
            side.expand(&[&batch, matrix].concat()).reshape(&[Self::INFER, matrix[0], matrix[1]])
        };
        let right = if other.rank() == 2 { other.clone() } else { stacked(other) };
        product(&stacked(self), &right).reshape(&[&batch[..], &[rows, columns]].concat())
    }

    #[track_caller]
    pub(crate) fn binary(&self, function: Binary, other: impl Into<Self>) -> Self {
        Self::apply(Operation::Binary(function), &[self, &other.into()])
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $function:ident),*) => {$(
        operators!(@tensor $operator $method $function, Tensor, &Tensor);
    )*};
    (@tensor $operator:ident $method:ident $function:ident, $($tensor:ty),*) => {$(
        impl<T: Into<Tensor>> $operator<T> for $tensor {
            type Output = Tensor;

            #[track_caller]
            fn $method(self, other: T) -> Tensor {
                self.binary(Binary::$function, other)
            }
        }

        impl $operator<$tensor> for f32 {
            type Output = Tensor;

            fn $method(self, other: $tensor) -> Tensor {
                Tensor::from(self).binary(Binary::$function, other)
            }
        }
    )*};
}

operators!(Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide);

impl Neg for &Tensor {
    type Output = Tensor;

    fn neg(self) -> Tensor {
        Tensor::apply(Operation::Unary(Unary::Negate), &[self])
    }
}

impl Neg for Tensor {
    type Output = Tensor;

    fn neg(self) -> Tensor {
        -&self
    }
}
