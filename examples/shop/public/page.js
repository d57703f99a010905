const $ = (selector) => document.querySelector(selector);
const money = (cents) => (cents / 100).toLocaleString('en-US', { style: 'currency', currency: 'USD' });
const count = (n, one, many) => `${n} ${n === 1 ? one : many}`;
const meanings = {
  memory: 'from its own copy',
  hit: 'from Redis',
  filled: 'from the database',
  shared: "another's query",
  uncached: 'from the database, not kept',
  unavailable: 'Redis is down',
};
let cents;

async function call(method, path, body) {
  const headers = body && { 'Content-Type': 'application/json' };
  const response = await fetch(path, { method, headers, body: JSON.stringify(body) });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.message);
  return answer;
}

async function refresh() {
  const { servers, queries, takings } = await call('GET', '/demo/view');
  for (const [name, view] of Object.entries(servers)) {
    $(`#${name} .price`).textContent = view.cents ? money(view.cents) : '–';
    $(`#${name} .source`).textContent = $(`#${name} .source`).dataset.source = view.source;
    $(`#${name} .meaning`).textContent = meanings[view.source] ?? '';
    $(`#${name} code`).textContent = view.cacheControl ? `Cache-Control: ${view.cacheControl}` : '';
    if (view.name) $('#product').textContent = view.name;
    cents = view.cents ?? cents;
  }
  $('#queries').textContent = queries;
  $('#takings').textContent = `${count(takings.orders, 'order', 'orders')}, ${money(takings.cents)}`;
  $('#leader').textContent = takings.server ? `Counted by the leader, server ${takings.server}` : '';
  $('#leader').title = `Fence ${takings.fence}`;
}

const actions = {
  async raise() {
    const product = await call('PUT', '/products/1/price', { cents: cents + 500 });
    return `Raised to ${money(product.cents)} through write. From the commit on, no server gives the old price.`;
  },
  async sql() {
    const product = await call('POST', '/demo/sql', {});
    return `Lowered to ${money(product.cents)} by plain SQL. The change feed tells the cache.`;
  },
  async herd() {
    const { requests, queries, sources } = await call('POST', '/demo/herd', {});
    const tally = Object.entries(sources)
      .sort((a, b) => b[1] - a[1])
      .map(([source, n]) => `${n} ${source}`);
    return `${requests} requests to both servers made ${count(queries, 'query', 'queries')}: ${tally.join(', ')}.`;
  },
  async buy() {
    const order = await call('POST', '/checkout', { id: 1 });
    return `Order ${order.id} was charged ${money(order.cents)}, the price in the database.`;
  },
};

for (const [id, action] of Object.entries(actions)) {
  $(`#${id}`).addEventListener('click', async () => {
    const line = document.createElement('li');
    line.textContent = await action().catch((error) => `That failed: ${error.message}`);
    await refresh().catch(showDown);
    $('#log').prepend(line);
    $('#log').children[6]?.remove();
  });
}

function showDown() {
  for (const source of document.querySelectorAll('.source'))
    source.textContent = source.dataset.source = 'down';
}

for (;;) {
  await refresh().catch(showDown);
  for (const button of document.querySelectorAll('button')) button.disabled = cents === undefined;
  await new Promise((resolve) => setTimeout(resolve, 1000));
}
