//! Time, FLOPs and utilisation for each step of a run, and the means over those steps.
//!
//! | Module | Answers |
//! |---|---|
//! | `rows` | What did each step take on each GPU? |
//! | `description` | Which kind of step is it, and how many tokens did it process? |
//! | `bubbles` | How long was the GPU idle between two iterations of a serving engine? |
//! | `outliers` | Which steps took unusually long, or were unusually short? |
//! | `average` | What does the mean step look like? |
//! | `kinds` | What does each kind of step look like? |
//! | `mean_step` | What are the headline figures of a rank, and of a whole job? |
//! | `phases` | How does a step divide into data, forward, backward and optimizer? |
//! | `work_times` | How long does each family, or some named work, take in each step? |

mod average;
mod bubbles;
mod compiled_recomputation;
mod description;
pub(crate) mod kinds;
pub(crate) mod mean_step;
mod outliers;
pub(crate) mod phases;
mod rows;
pub(crate) mod work_times;

pub use average::StepAverage;
pub(crate) use average::step_average;
pub use rows::StepRow;
pub(crate) use rows::{steps, steps_on_busiest_device};
