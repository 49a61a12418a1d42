# Everything that the page says: [English, Japanese].
page:
  tagline:
    - Hears, from the voice alone, when a listener should answer with emotional validation.
    - 相手の気持ちを受け止める応答（バリデーション）のタイミングを、声だけから判定します。
  validation:
    - To validate is to tell someone that their feeling makes sense, as in “That must have been hard.”
    - バリデーションとは、「それはつらかったですね」のように、その気持ちはもっともだと伝えることです。
  model: [Model, モデル]
  starter: [Built-in starter, 内蔵スターター]
  starter_meaning:  # the English is the model's own sentence
    - null
    - バリデーションのタイミングは学習していません。その代わりに「声がつらそうに聞こえるか」を判定します。
  recording_tab: [Recording, 録音を分析]
  live_tab: [Live, リアルタイム]
  choose: [Choose a file, ファイルを選ぶ]
  record: [Record, 録音する]
  example: [Try the example, サンプルで試す]
  drop: [Or drop an audio or video file here., 音声や動画のファイルをここにドロップすることもできます。]
  uploading: [Uploading…, アップロード中…]
  analysing: [Analysing…, 分析中…]
  threshold: [Threshold, しきい値]
  reset: [Reset, 元に戻す]
  format: [Format, 形式]
  download: [Download, ダウンロード]
  waiting:
    - Each utterance will appear here with its probability. Give each speaker a channel, and each gets a lane.
    - 発話ごとの確率がここに表示されます。話者ごとにチャンネルが分かれていれば、話者別に表示します。
  synthetic: [Synthetic speech, 合成音声]
  illustration:
    - This example is an illustration of the output, not evidence of accuracy.
    - このサンプルは出力の例であり、精度を示すものではありません。
  credit:
    - >-
      The example's voices: tohoku-f01, by the Intelligent Communication Network (Ito-Nose) Laboratory, Tohoku
      University (CC BY 4.0), and Mei, by the MMDAgent Project Team, Nagoya Institute of Technology (CC BY 3.0).
    - >-
      サンプルの声：tohoku-f01（東北大学 伊藤・能勢研究室、CC BY 4.0）、Mei（名古屋工業大学 MMDAgent Project Team、CC BY 3.0）
  repaired:
    - Part of this file could not be read as it stands.
    - このファイルには、そのままでは読み込めない部分がありました（詳細は英語）。
  summary: ["Validate after {validated} of {count} utterances", "{count}件の発話のうち{validated}件でバリデーション"]
  summary_of_one: ["Validate after {validated} of 1 utterance", "1件の発話のうち{validated}件でバリデーション"]
  rule: ["Validate at a probability of {threshold} or above.", "確率が {threshold} 以上でバリデーションします。"]
  gap:
    - "Within {gap:g} s of a speaker's last validation, it is too soon for another."
    - "ただし、同じ話者への前回のバリデーションから{gap:g}秒未満のときは見送ります。"
  took: ["{length} long, decided in {took:.2f} s", "長さ {length}・処理 {took:.2f} 秒"]
  no_speech: [No speech was found., 発話が見つかりませんでした。]
  pick: [Pick an utterance to hear it., 発話を選ぶと再生します。]
  overview: [Overview, 全体]
  speaker: ["Channel {channel}", "チャンネル {channel}"]
  pitch: [Pitch, 声の高さ]
  loudness: [Loudness, 音量]
  validate: [Validate, バリデーション]
  non_validate: [Keep listening, 聞き続ける]
  too_soon: [Too soon, 直後のため見送り]
  start: [Start listening, マイクを開始]
  stop: [Stop, 停止]
  live_waiting:
    - Speak, and a decision appears each time that you pause.
    - 話してみてください。間をあけるたびに判定が表示されます。
  privacy:
    - >-
      Up to {minutes:g} min and {megabytes} MB. An upload is deleted from the server as soon as it is analysed, or
      within {keep} min if it breaks off. Live audio is never saved. This is no clinical tool.
    - >-
      上限は{minutes:g}分・{megabytes} MBです。アップロードした音声は分析後すぐに（中断した場合は{keep}分以内に）サーバーから削除され、リアルタイムの音声は保存されません。診断や治療には使えません。

emotions:
  anger: [anger, 怒り]
  disgust: [disgust, 嫌悪]
  fear: [fear, 恐れ]
  joy: [joy, 喜び]
  neutral: [neutral, 平静]
  sadness: [sadness, 悲しみ]
  surprise: [surprise, 驚き]

notices:
  unreadable:
    - This file is not audio, or it is damaged or in an unsupported format. Convert it to WAV or FLAC.
    - 音声ファイルではないか、壊れているか、対応していない形式です。WAV か FLAC に変換してください。
  empty: [This file is empty., このファイルは空です。]
  no_sound: [This file has no audio track., このファイルには音声トラックがありません。]
  rate:
    - "The sampling rate must be from {lowest:g} to {highest:g} kHz. Resample the recording."
    - "サンプリング周波数は {lowest:g}〜{highest:g} kHz に限ります。変換してからお試しください。"
  too_long:
    - "This recording is longer than {minutes:g} min. Cut it, or use valtiming detect."
    - "長さが上限の{minutes:g}分を超えています。短く切ってからお試しください。"
  too_large:
    - "This file is larger than {megabytes} MB. Compress it, or use valtiming detect."
    - "サイズが上限の {megabytes} MB を超えています。圧縮してからお試しください。"
  channels:
    - "This recording has more than {channels} channels. Keep only the speakers' channels."
    - "チャンネル数が上限の{channels}を超えています。話者のチャンネルだけを残してください。"
  one_file: [Drop one file at a time., ファイルは1つずつドロップしてください。]
  threshold:
    - The threshold must be a number from 0 to 1, so the last one still holds.
    - しきい値は0から1までの数で入力してください。直前の値をそのまま使います。
  offline:
    - The server could not be reached. Check your connection, and try again.
    - サーバーに接続できませんでした。通信状況を確認して、もう一度お試しください。
  failed: [The server could not do that. Please try again., サーバーで処理できませんでした。もう一度お試しください。]
  unplayable:
    - This utterance's sound did not arrive. Choose the file again to hear it.
    - この発話の音声を受信できませんでした。再生するには、ファイルを選び直してください。
  microphone:
    - The microphone could not be opened. Allow this page to use it, and try again.
    - マイクを使用できません。このページにマイクの使用を許可して、もう一度お試しください。
  busy: [The server is busy just now. Please try again shortly., ただいま混み合っています。しばらくしてからお試しください。]
  lost: [The connection was lost. Please start again., 接続が切れました。もう一度開始してください。]
  full: ["The microphone stopped at the limit of {minutes:g} min.", "上限の{minutes:g}分に達したため、マイクを停止しました。"]
