# Everything that the page says: [English, Japanese].
tagline:
  - Hears, from the voice alone, when a listener should answer with emotional validation.
  - 相手の気持ちを受け止める応答（バリデーション）のタイミングを、声だけから判定します。
model: [Model, モデル]
starter: [Built-in starter, 内蔵スターター]
starter_meaning:  # the English is the model's own sentence
  - null
  - このモデルはバリデーションのタイミングを学習していません。その代わりに、感情のこもった声を検出します。
recording_tab: [Recording, 録音を分析]
live_tab: [Live, リアルタイム]
source: [Upload or record, アップロードまたは録音]
example: [Try a synthetic example, 合成音声のサンプルで試す]
threshold: [Threshold, しきい値]
threshold_info: [Validate at this probability or above., この確率以上でバリデーション]
format: [Format, 形式]
download: [Download, ダウンロード]
waiting:
  - Each utterance will appear here with its probability. Give each speaker a channel, and each gets a lane.
  - 発話ごとの確率がここに表示されます。話者ごとにチャンネルが分かれていれば、話者別に表示します。
synthetic: [Synthetic speech, 合成音声]
summary: ["Validate after {validated} of {count} utterances", "{count}件の発話のうち{validated}件でバリデーション"]
took: ["{seconds:.1f} s of audio, decided in {took:.2f} s", "音声 {seconds:.1f} 秒・処理 {took:.2f} 秒"]
no_speech: [No speech was found., 発話が見つかりませんでした。]
pick: [Pick an utterance to hear it., 発話を選ぶと再生します。]
speaker: ["Channel {channel}", "チャンネル {channel}"]
pitch: [Pitch, 声の高さ]
loudness: [Loudness, 音量]
validate: [Validate, バリデーション]
non_validate: [Keep listening, 聞き続ける]
span: ["{start:.1f}–{end:.1f} s", "{start:.1f}–{end:.1f} 秒"]
start: [Start listening, マイクを開始]
stop: [Stop, 停止]
live_waiting:
  - Speak, and a decision appears each time that you pause.
  - 話してみてください。間をあけるたびに判定が表示されます。
privacy:
  - >-
    Up to {minutes:g} min and {megabytes} MB. Uploads are deleted from the server within {keep} min, and live audio is
    never saved. This is no clinical tool.
  - >-
    上限は{minutes:g}分・{megabytes} MBです。アップロードした音声は{keep}分以内にサーバーから削除され、リアルタイムの音声は保存されません。診断や治療には使えません。
unreadable: ["{name} could not be read: {cause}.", "{name} を読み込めませんでした。原因: {cause}"]
too_long:
  - "{name} is past the limit of {minutes:g} min and {channels} channels. Cut it, or use valtiming detect."
  - "{name} は上限（{minutes:g}分、{channels}チャンネル）を超えています。短く切るか、valtiming detect を使ってください。"
expired: [The upload has been deleted. Please upload it again., 音声は削除済みです。もう一度アップロードしてください。]
unplayable: [This browser cannot play the recording., このブラウザではこの音声を再生できません。]
microphone:
  - The microphone could not be opened. Allow this page to use it, and try again.
  - マイクを使用できません。このページにマイクの使用を許可して、もう一度お試しください。
busy: [Too many people are speaking just now. Please try again shortly., ただいま混み合っています。しばらくしてからお試しください。]
lost: [The connection was lost. Please start again., 接続が切れました。もう一度開始してください。]
full: ["Listening stopped at the limit of {minutes:g} min.", "上限の{minutes:g}分に達したため停止しました。"]
