// The common :emoji: names. Any other stays as it was written.

const TABLE = `
  +1 👍  -1 👎  alarm_clock ⏰  arrow_down ⬇️  arrow_forward ▶️  arrow_left ⬅️  arrow_right ➡️  arrow_up ⬆️
  arrows_counterclockwise 🔄  ballot_box_with_check ☑️  bangbang ‼️  bar_chart 📊  bell 🔔  black_circle ⚫
  black_small_square ▪️  black_square_for_stop ⏹️  book 📖  bookmark_tabs 📑  books 📚  bug 🐛  bulb 💡
  bust_in_silhouette 👤  busts_in_silhouette 👥  calendar 📆  chart_with_upwards_trend 📈  checkered_flag 🏁
  clap 👏  clipboard 📋  clock1 🕐  clock3 🕒  closed_lock_with_key 🔐  computer 💻  construction 🚧
  credit_card 💳  dash 💨  date 📅  double_vertical_bar ⏸️  e-mail 📧  email ✉️  envelope ✉️  exclamation ❗
  eyes 👀  fast_forward ⏩  file_folder 📁  fire 🔥  gear ⚙️  grey_exclamation ❕  grey_question ❔
  hammer_and_wrench 🛠️  hand ✋  heart ❤️  heavy_check_mark ✔️  heavy_minus_sign ➖  heavy_multiplication_x ✖️
  heavy_plus_sign ➕  hourglass ⌛  hourglass_flowing_sand ⏳  inbox_tray 📥  incoming_envelope 📨
  information_source ℹ️  key 🔑  large_blue_circle 🔵  large_green_circle 🟢  large_orange_circle 🟠
  large_yellow_circle 🟡  leftwards_arrow_with_hook ↩️  link 🔗  lock 🔒  mag 🔍  mag_right 🔎  mailbox 📫  mega 📣
  memo 📝  moneybag 💰  no_entry ⛔  no_entry_sign 🚫  octagonal_sign 🛑  ok_hand 👌  outbox_tray 📤  package 📦
  page_facing_up 📄  paperclip 📎  pencil 📝  pencil2 ✏️  point_down 👇  point_right 👉  pray 🙏  pushpin 📌
  question ❓  raised_hand ✋  raised_hands 🙌  raising_hand 🙋  receipt 🧾  red_circle 🔴  repeat 🔁
  robot_face 🤖  rocket 🚀  rotating_light 🚨  scroll 📜  shield 🛡️  slightly_smiling_face 🙂
  small_blue_diamond 🔹  smile 😄  sparkles ✨  speech_balloon 💬  star ⭐  stop_sign 🛑  stopwatch ⏱️  tada 🎉
  test_tube 🧪  thinking_face 🤔  thought_balloon 💭  thumbsdown 👎  thumbsup 👍  ticket 🎫  timer_clock ⏲️
  unlock 🔓  warning ⚠️  wastebasket 🗑️  wave 👋  white_check_mark ✅  white_circle ⚪  wrench 🔧  x ❌  zap ⚡  zzz 💤
`;
const EMOJI = new Map([...TABLE.matchAll(/(\S+) (\S+)/g)].map(([, name, picture]) => [name, picture]));

export const withEmoji = (text) =>
  text.replace(/:([\w+-]+):/g, (written, name) => EMOJI.get(name) ?? written);
