//! Rows of each chat schema become the same conversations.

use emberloom_core::Result;
use emberloom_data::chat::{Conversation, Message, ToolCall};
use emberloom_data::{DataFiles, Record, RecordSource};
use serde_json::{Value, json};

fn read(row: Value) -> Result<Conversation> {
    let mut found = None;
    DataFiles::spool([row])?.records(&mut |record| {
        found = Some(record);
        Ok(())
    })?;
    let Some(Record::Chat(chat)) = found else { panic!("{found:?} is no chat") };
    Ok(chat)
}

fn messages(row: Value) -> Vec<Message> {
    read(row).unwrap().messages().to_vec()
}

#[test]
fn column_names_tell_the_schema() {
    let describe = |columns: &[&str]| {
        let row = Value::from_iter(columns.iter().map(|&name| (name, "a")));
        DataFiles::spool([row]).unwrap().describe().next().unwrap().unwrap()
    };
    assert_eq!(describe(&["conversations", "messages"]).chat_schema(), Some("OpenAI messages"));
    assert_eq!(describe(&["prompt", "answer", "conversations"]).chat_schema(), Some("ShareGPT"));
    assert_eq!(describe(&["text", "Question", "ANSWER"]).chat_schema(), Some("Alpaca"));
    assert_eq!(describe(&["text", "prompt"]).chat_schema(), None);
    assert_eq!(describe(&["id", "Messages", "tools", "input"]).chosen(), ["Messages", "tools"]);
}

#[test]
fn every_shape_of_a_row_gives_the_same_turns() {
    let turns = json!([{"content": "a\n\nb"}, {"role": "assistant", "content": "4"}]);
    let parts = json!([{"type": "text", "text": "a\n"}, {"type": "text", "value": "\nb"}]);
    for row in [
        json!({"instruction": "", "prompt": "a", "input": "b", "output": 4}),
        json!({"prompt": [{"role": "user", "content": "a\n\nb"}], "completion": [turns[1]]}),
        json!({"conversations": [{"from": "Bob", "value": "a\n\nb"}, {"from": "GPT", "value": "4"}]}),
        json!({"prompt": [{"from": "human", "value": "a\n\nb"}], "answer": [{"from": "ai", "value": "4"}]}),
        json!({"messages": [turns[0], {"role": "assistant", "content": null, "refusal": "4"}]}),
        json!({"question": "a\n\nb", "answer": ["4"]}),
        json!({"messages": [turns[0]], "Response": "4"}),
        json!({"messages": [turns[0], {"role": "assistant", "content": ""}], "output": 4}),
        json!({"conversations": [turns[0]], "completion": [turns[1]]}),
        json!({"messages": [turns[0]], "completion": turns}),
        json!({"messages": turns, "answer": "four"}),
        json!({"messages": turns, "tools": null}),
        json!({"messages": turns.to_string(), "tools": "[]"}),
        json!({"messages": [turns[0].to_string(), turns[1].to_string()]}),
        json!({"messages": [{"role": "user", "content": parts, "tool_calls": null}, turns[1]]}),
    ] {
        assert_eq!(messages(row), [Message::user("a\n\nb"), Message::assistant("4")]);
    }
}

#[test]
fn every_shape_of_a_tool_call_is_kept() {
    let call = json!({"name": "f", "arguments": {"x": 1}});
    let nested = json!({"type": "function", "function": {"name": "f", "arguments": "{\"x\": 1}"}});
    let expected =
        [Message::assistant("").with_tool_call(ToolCall::new("f", r#"{"x": 1}"#).unwrap())];
    for turn in [
        json!({"role": "assistant", "tool_calls": [nested]}),
        json!({"role": "assistant", "id": "m", "refusal": null, "annotations": [{}], "tool_calls": [nested]}),
        json!({"role": "assistant", "content": null, "function_call": call}),
        json!({"role": "assistant", "content": [{"type": "tool_call", "value": call.to_string()}]}),
        json!({"from": "function_call", "value": call.to_string()}),
    ] {
        let chat = read(json!({"messages": [turn], "tools": "[{\"name\": \"f\"}]"}));
        let chat = chat.unwrap();
        assert_eq!(chat.messages(), expected);
        let tools: Vec<_> = chat.tools().collect();
        assert_eq!(tools, [r#"{"type":"function","function":{"name":"f"}}"#]);
    }
}

#[test]
fn arguments_and_tools_are_json_text() {
    let call = ToolCall::new("f", r#"{"z": "é", "a": [1, null]}"#).unwrap();
    assert_eq!(call.arguments(), r#"{"z":"é","a":[1,null]}"#);

    let error = ToolCall::new("f", "{x: 1}").unwrap_err().to_string();
    assert!(error.contains("the call of `f` are not JSON"), "{error}");
    let error = Conversation::default().with_tools(["{}", "f"]).unwrap_err().to_string();
    assert!(error.contains("tool 2 is not JSON"), "{error}");
}

#[test]
fn reasoning_names_weights_history_and_system_prompts_are_kept() {
    let parts = json!([{"type": "reasoning", "value": "hm"}, {"type": "text", "value": "a"}]);
    let row = json!({"system": "s", "messages": [
        {"role": "assistant", "content": parts, "weight": 0},
        {"role": "tool", "content": {"ok": true}, "name": "f", "tool_call_id": "1"},
    ]});
    let expected = [
        Message::system("s"),
        Message::assistant("a").with_reasoning("hm").untrained(),
        Message::tool(r#"{"ok":true}"#).with_name("f").with_tool_call_id("1"),
    ];
    assert_eq!(messages(row), expected);
    let turns = messages(json!({"history": [["a", "b"]], "query": "c", "response": "d"}));
    assert_eq!(turns.iter().map(Message::content).collect::<String>(), "abcd");
}

#[test]
fn an_empty_row_holds_no_conversation() {
    for row in [
        json!({"messages": null}),
        json!({"conversations": []}),
        json!({"messages": [{"role": "user", "content": null}]}),
        json!({"instruction": "", "output": null}),
    ] {
        let error = read(row).unwrap_err().to_string();
        assert!(error.contains("null or blank records: 1"), "{error}");
    }
}

#[test]
fn an_error_names_the_column_the_turn_and_the_cause() {
    for (turn, cause) in [
        (json!({"content": [{"type": "image_url"}]}), "`image_url`"),
        (json!({"speaker": "a", "says": "b"}), "found: speaker, says"),
        (json!({"role": "assistant", "tool_calls": [{}]}), "no name"),
        (json!({"role": "user", "parts": [{"text": "q"}]}), "`parts` holds the content"),
        (json!({"role": "user", "content": null, "message": "q"}), "`message` holds the content"),
        (json!({"speaker": "assistant", "text": "a"}), "`speaker` holds the role"),
        (json!({"type": "ai", "content": "a"}), "`type` holds the role"),
        (json!({"role": "user", "content": ["a", "b"]}), "a list of 2"),
        (json!(7), "found a number"),
    ] {
        let error = read(json!({"messages": [{"content": "a"}, turn]})).unwrap_err().to_string();
        assert!(error.contains("`messages`: turn 2: ") && error.contains(cause), "{error}");
    }
}

#[test]
fn columns_are_neither_joined_nor_lost() {
    let chat = |system| json!({"system": "s", "messages": [{"role": "system", "content": system}, {"content": "q"}]});
    for system in ["", "s"] {
        assert_eq!(messages(chat(system)), [Message::system("s"), Message::user("q")]);
    }
    for (row, cause) in [
        (chat("t"), "different system prompts"),
        (json!({"question": "q", "answer": ["Bob", "Bobby"]}), "`answer`: expected one text"),
        (json!({"question": "q", "answer": [{"text": "a"}, {"text": "b"}]}), "a list of 2"),
        (
            json!({"instruction": "i", "question": "q", "answer": "a"}),
            "`instruction` and `question`",
        ),
    ] {
        let error = read(row).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn turns_that_an_answer_repeats_are_read_once() {
    let whole = [
        Message::system("s"),
        Message::user("p"),
        Message::assistant("b"),
        Message::user("q"),
        Message::assistant("a"),
    ];
    for column in ["messages", "prompt"] {
        for (prompt, answer) in [(0, 0), (0, 1), (1, 0), (0, 3), (0, 4)] {
            let row = json!({column: whole[prompt..4], "response": whole[answer..]});
            assert_eq!(messages(row), whole, "{column} from {prompt}, answer from {answer}");
        }
        let other = [Message::system("t"), Message::assistant("a")];
        let error = read(json!({column: whole[..4], "response": other})).unwrap_err();
        assert!(error.to_string().contains("different system prompts"), "{error}");
    }
}

#[test]
fn an_answer_follows_an_empty_turn() {
    for turns in [
        vec![Message::user("q"), Message::assistant("b"), Message::tool("")],
        vec![Message::system("s"), Message::user("")],
    ] {
        let found = messages(json!({"messages": turns, "response": "a"}));
        assert_eq!(found, [turns, vec![Message::assistant("a")]].concat());
    }
}
