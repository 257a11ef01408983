mod dp_balanced;

pub use dp_balanced::DpBalanced;
