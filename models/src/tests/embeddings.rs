use super::*;

#[tokio::test]
async fn texts_are_embedded_with_the_models_key_and_options() {
    let options = Options { key: Some(KEY.into()), synonyms: &[&["car", "auto"]], ..Options::default() };
    let server = MockModel::start_with(options, |_| Reply::text(""));
    let texts = ["car", "boat boat", "Auto"].map(String::from);
    let good = with_options(endpoint(Api::OpenAiChat, &server.url()), json!({"dimensions": 32}));
    let vectors = connect(good.clone()).embed(&texts).await.unwrap();
    assert!(vectors[0] == vectors[2] && vectors[0] != vectors[1] && vectors[1].len() == 32);
    assert_eq!(server.embedded(), texts);

    let wrong_key = Endpoint { api_key: Some("sk-wrong-0123456789".into()), ..good.clone() };
    let failure = connect(wrong_key).embed(&texts).await.unwrap_err();
    assert!(failure.kind() == FailureKind::Permanent && !failure.message.contains("sk-wrong"), "{failure:?}");
    let failure = connect(Endpoint { api: Api::Anthropic, ..good }).embed(&texts).await.unwrap_err();
    assert!(failure.message.contains("has no embeddings"), "{failure:?}");
}

#[test]
fn vectors_are_put_in_order_and_a_short_or_ragged_reply_is_refused() {
    let read = |data: Value| crate::embeddings::vectors(json!({"data": data}).to_string(), 2).ok();
    assert_eq!(read(json!([{"index": 1, "embedding": [2]}, {"embedding": [1]}])), Some(vec![vec![1.0], vec![2.0]]));
    assert_eq!(read(json!([{"embedding": [1]}])), None);
    assert_eq!(read(json!([{"embedding": [1]}, {"index": 1, "embedding": [1, 2]}])), None);
}
