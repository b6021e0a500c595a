self.onmessage = ({ data }) => postMessage(new WebAssembly.Instance(data).exports.handed());
