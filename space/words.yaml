# Everything that the page says: [English, Japanese].
page:
  tagline:
    - Hears, from the voice alone, when a listener should answer with emotional validation.
    - 相手の気持ちを受け止める応答（バリデーション）のタイミングを、声だけから判定します。
  tagline_with_words:
    - Hears, from the voice and the words, when a listener should answer with emotional validation.
    - 相手の気持ちを受け止める応答（バリデーション）のタイミングを、声と言葉から判定します。
  validation:
    - To validate is to tell someone that their feeling makes sense, as in “That must have been hard.”
    - バリデーションとは、「それはつらかったですね」のように、その気持ちはもっともだと伝えることです。
  model: [Model, モデル]
  starter: [Built-in starter, 内蔵スターター]
  starter_meaning:  # the English is the model's own sentence
    - null
    - 言葉については、テキストの対話で聞き手が悪い知らせを受け止めた場面を学習しました（ラベルは表現リストで自動付与）。声については、代用ラベルの「つらそうに聞こえるか」を学習しました。どちらも音声対話でのバリデーションのタイミングではありません。
  card: [Model card, モデルカード]
  recording_tab: [Recording, 録音を分析]
  live_tab: [Live, リアルタイム]
  typed_tab: [Text, テキスト]
  choose: [Choose a file, ファイルを選ぶ]
  record: [Record, 録音する]
  example: [Try the example, サンプルで試す]
  drop:
    - Or drop an audio or video file here, with its transcript if you have one.
    - 音声や動画のファイルをここにドロップすることもできます。書き起こしがあれば一緒にどうぞ。
  add_transcript: [Add a transcript, 書き起こしを追加]
  remove_transcript: [Remove the transcript, 書き起こしを外す]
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
    - このファイルには、そのままでは読み込めない部分がありました。
  mixed:
    - "The {count} channels were mixed into one, because they are too alike to tell speakers apart."
    - "{count}つのチャンネルは音が似ていて話者を区別できないため、1つにミックスしました。"
  words_unread:
    - This model reads no words, so it answers from the voice alone.
    - このモデルは言葉を読まないため、声だけから判定しています。
  summary: ["Validate after {validated} of {count} utterances", "{count}件の発話のうち{validated}件でバリデーション"]
  summary_of_one: ["Validate after {validated} of 1 utterance", "1件の発話のうち{validated}件でバリデーション"]
  rule: ["Validate at a probability of {threshold} or above.", "確率が {threshold} 以上でバリデーションします。"]
  gap:
    - "Within {gap:g} s of a speaker's last validation, it is too soon for another."
    - "ただし、同じ話者への前回のバリデーションから{gap:g}秒未満のときは見送ります。"
  took: ["{length} long, decided in {took:.2f} s", "長さ {length}・処理 {took:.2f} 秒"]
  no_speech: [No speech was found., 発話が見つかりませんでした。]
  pick: [Pick an utterance to hear it., 発話を選ぶと再生します。]
  pin: [The moment to validate, バリデーションのタイミング]
  parts:
    - Voice and Words are the probabilities from each alone.
    - 「声」と「言葉」は、それぞれ単独での確率です。
  voice: [Voice, 声]
  words: [Words, 言葉]
  emotion: ["Emotion: ", "感情："]
  overview: [Overview, 全体]
  speaker: ["Channel {channel}", "チャンネル {channel}"]
  short_channel: ["Ch. {channel}", "ch {channel}"]
  mixed_lane: [Mixed, ミックス]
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
  reconnecting: [Reconnecting…, 再接続しています…]
  sentence: [What the speaker said, 話し手の言葉]
  score: [Score, 判定する]
  typed_waiting:
    - Type a sentence, or pick one above, to see its probability from the words alone.
    - 文を入力するか上の例を選ぶと、言葉だけから判定した確率が表示されます。
  api: [Use via API, API で使う]
  api_note:
    - The API has the same limits as this page, and it keeps nothing either.
    - API にもこのページと同じ上限があり、データは保存されません。
  privacy:
    - >-
      Up to {minutes:g} min and {megabytes} MB. An upload is deleted from the server as soon as it is analysed, or
      within {keep} min if it breaks off. Live audio and typed text are never saved. This is no clinical tool.
    - >-
      上限は{minutes:g}分・{megabytes} MBです。アップロードした音声は分析後すぐに（中断した場合は{keep}分以内に）サーバーから削除され、リアルタイムの音声と入力した文は保存されません。診断や治療には使えません。

sentences:
  bad_news: [My mother died last week., 先週、母が亡くなりました。]
  everyday: [The meeting is at ten., 会議は十時からです。]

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
    - "This file is larger than {megabytes} MB. Cut it to {minutes:g} min if it is longer, or else compress it."
    - "サイズが上限の {megabytes} MB を超えています。{minutes:g}分より長ければ短く切り、そうでなければ圧縮してください。"
  channels:
    - "This recording has more than {channels} channels. Keep only the speakers' channels."
    - "チャンネル数が上限の{channels}を超えています。話者のチャンネルだけを残してください。"
  one_file:
    - Choose one recording at a time, with at most one transcript.
    - 一度に選べるのは、録音1つと書き起こし1つまでです。
  no_recording:
    - This is not an audio file. If it is a transcript, choose its recording first.
    - 音声ファイルではありません。書き起こしの場合は、先に録音を選んでください。
  transcript:
    - >-
      This transcript cannot be used. Save it as UTF-8, with each utterance's start and end in this recording, and with
      no tiers but the speakers'.
    - この書き起こしは使えません。この録音での発話ごとの開始・終了時刻を入れ、話者以外の層は除いて、UTF-8 で保存してください。詳細（英語）：
  long_transcript:
    - "This transcript is too long. It may have {rows} utterances and {transcript_megabytes} MB, and must fit the recording."
    - "書き起こしが長すぎます。上限は{rows}発話・{transcript_megabytes} MB で、録音の長さに収まる必要があります。"
  long_sentence:
    - "This text is longer than {characters} characters. Give only the speaker's last turn."
    - "文が上限の{characters}文字を超えています。話し手の最後の発言だけを入力してください。"
  no_words:
    - The model found no words that it can read here. Its card says which languages it knows.
    - モデルが読める言葉がありませんでした。対応する言語はモデルカードをご覧ください。
  not_uploaded:
    - Upload the file with the call, as handle_file does for a local path. The server fetches no addresses.
    - ファイルは handle_file にローカルのパスを渡すなどして、呼び出しと一緒にアップロードしてください。URL からは取得しません。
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

# The Japanese for the audio loader's NOTICES, which hold the English. The subject is a track, or the whole audio.
damage:
  unsupported_track: "{subject}はコーデックに対応していないため、除外しました。WAV か FLAC に変換してください。"
  empty_track: "{subject}は空か壊れているため、除外しました。"
  too_many_channels: "{subject}を含めると{channels}チャンネルになり、上限の{most}を超えるため、除外しました。"
  damaged: "{subject}の{start:.2f}秒から{end:.2f}秒までは壊れているため、無音として扱いました。"
  damaged_estimate: >-
    {subject}の{start:.2f}秒から約{end:.2f}秒までは壊れているため、無音として扱いました。この長さは、失われたデータの量からの推定です。
  gap: "{subject}の{start:.2f}秒から{end:.2f}秒まではデータがないため、無音として扱いました。"
  more_gaps: "{subject}には、{start:.2f}秒以降にも同じような区間があります。"
  cut_short: "{subject}は途中で切れているか壊れていて、{end:.1f}秒で終わっています。"
  scaled: "サンプルの値が −1〜1 の範囲を大きく超えているため、{scale:.0f}で割りました。"
  mixed_down: "{subject}は途中で{before}チャンネルから{after}チャンネルに変わるため、{before}チャンネルにまとめました。"
