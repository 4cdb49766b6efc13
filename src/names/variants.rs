//! Operators whose names vary in a part that leaves their work as it is. Rules and schemas list one
//! name for all.

/// The name under which an operator is listed.
pub(crate) fn listed_name(operator: &str) -> &str {
    profiled_function(operator)
        .or_else(|| embedding_bags(operator))
        .unwrap_or(operator)
}

/// SGLang's profiler makes an operator of a Python function, named `module_function_number`, with
/// its tensors only.
fn profiled_function(operator: &str) -> Option<&'static str> {
    let numbered = operator.strip_prefix("sglang_profiler::")?;
    let function = numbered
        .trim_end_matches(|letter: char| letter.is_ascii_digit())
        .trim_end_matches('_');
    if !function.ends_with("paged_attention_ragged") {
        return None;
    }
    Some("sglang_profiler::paged_attention_ragged")
}

/// FBGEMM generates its lookups and their backward passes once for each optimizer.
fn embedding_bags(operator: &str) -> Option<&'static str> {
    if let Some(rest) = operator.strip_prefix("fbgemm::split_embedding_backward_codegen_") {
        // Those without bags, or with a batch size for each table, lay out their gradient in
        // another way.
        if !rest.ends_with("weighted_pt2_wrapper") {
            return None;
        }
        return Some("fbgemm::split_embedding_backward_codegen_pt2_wrapper");
    }
    let rest = operator.strip_prefix("fbgemm::split_embedding_codegen_lookup_")?;
    let (_optimizer, ending) = rest.rsplit_once("function")?;
    match ending {
        "" => Some("fbgemm::split_embedding_codegen_lookup_function"),
        "_cpu" => Some("fbgemm::split_embedding_codegen_lookup_function_cpu"),
        "_pt2" => Some("fbgemm::split_embedding_codegen_lookup_function_pt2"),
        _ => None,
    }
}

/// Whether it is the name of a class, as those of autograd Functions are.
pub(crate) fn is_class_name(operator: &str) -> bool {
    operator
        .trim_start_matches('_')
        .starts_with(char::is_uppercase)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn real_names() {
        for (name, listed) in [
            (
                "sglang_profiler::attention_paged_attention_ragged_98",
                "sglang_profiler::paged_attention_ragged",
            ),
            (
                "sglang_profiler::mha__mha_batch_prefill_167",
                "sglang_profiler::mha__mha_batch_prefill_167",
            ),
            (
                "fbgemm::split_embedding_codegen_lookup_rowwise_adagrad_function",
                "fbgemm::split_embedding_codegen_lookup_function",
            ),
            ("aten::mm", "aten::mm"),
        ] {
            assert_eq!(listed_name(name), listed);
        }
        assert_eq!(
            ["_Linear", "FusedAttnFunc", "_softmax"].map(is_class_name),
            [true, true, false]
        );
    }
}
