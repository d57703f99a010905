const short = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const rounded = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 });

export const compact = (number) => short.format(number).replace('K', 'k');
export const plain = (number) => rounded.format(number);
export const count = (number) => Math.round(number).toLocaleString('en');
export const perSecond = (number) => `${compact(number)}/s`;
export const milliseconds = (number) => `${plain(number)} ms`;
export const megabytes = (bytes) => `${(bytes / 1e6).toFixed(1)} MB`;
export const percent = (share) => `${plain(share * 100)}%`;
